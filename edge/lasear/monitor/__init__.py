"""A web page that shows a recording, while it grows or afterwards. It only reads."""
