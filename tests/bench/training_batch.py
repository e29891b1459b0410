"""One training batch on one thread, against the same network on torch.nn.Conv1d."""

import copy
import statistics
import time

import torch

from lasear import Rig
from lasear_host.designs import design_of
from lasear_host.layers import ConvBlock
from lasear_host.network import Network
from lasear_host.training import tuned_torch


def step_ms(network, inputs, optimizer):
    started = time.process_time()
    optimizer.zero_grad()
    network(*inputs).logsumexp(dim=1).mean().backward()
    optimizer.step()
    return 1e3 * (time.process_time() - started)


def compare(name):
    ours = Network(design_of(name, 10), Rig(), 5)
    plain = copy.deepcopy(ours)
    for block in plain.modules():
        if isinstance(block, ConvBlock):
            block.through_fft = False
    inputs = torch.randn(ours.design.batch, 10, 3000), torch.rand(ours.design.batch, 10, 385)
    pairs = [(net, torch.optim.Adam(net.parameters(), fused=True)) for net in (ours, plain)]
    rounds = [[step_ms(net, inputs, optimizer) for net, optimizer in pairs] for _ in range(6)]
    fft, direct = map(statistics.median, zip(*rounds[1:], strict=True))
    print(f"{name}: {fft:.0f} ms a batch; on Conv1d {direct:.0f} ms; {direct / fft:.1f}x")


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tuned_torch():
        compare("cnn-fcnn")
        compare("cnn-time")
