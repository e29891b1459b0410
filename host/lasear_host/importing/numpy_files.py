import numpy as np
from lasear_host.importing.exchange import from_exchange


def read(path, request):
    with np.load(path) as arrays:
        waves = arrays["waves"]
        return from_exchange(waves, len(waves), {k: arrays[k] for k in arrays if k != "waves"})
