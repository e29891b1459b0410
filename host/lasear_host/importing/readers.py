"""Each file through its reader."""

from lasear_host.importing import numpy_files


def read_all(items, request):
    for item in items:
        channel = numpy_files.read(item.path, request)
        channel.unit = channel.unit or request.unit or channel.usual_unit
        channel.sample_rate_hz = channel.sample_rate_hz or request.sample_rate_hz
        yield item, channel
