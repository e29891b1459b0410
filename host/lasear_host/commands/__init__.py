"""The workstation's commands. Each imports its libraries when run, so that help is quick."""
