"""`mlc.load` of an exported program gives what eager PyTorch gives."""

import numpy as np
import pytest

import mlc
from tests.helpers import assert_same


def exported(torch, function, *inputs, **options):
    class Wrapper(torch.nn.Module):
        def forward(self, *x):
            return function(*x)

    return torch.export.export(Wrapper(), inputs, **options)


def test_names_dynamic_sizes_state_and_writes(torch):
    class Counter(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(2, 2)
            self.register_buffer("total", torch.tensor([5.0, 7.0]))

        def forward(self, x, log, gain=2):
            self.total += x.sum(0)
            log[-1] = x.shape[0]
            return {"y": self.layer(x) * gain, "total": self.total + 0}

    model = Counter().requires_grad_(False)
    rows = torch.export.Dim("rows", max=9)
    program = torch.export.export(
        model, (torch.ones(3, 2), torch.zeros(6), 2), dynamic_shapes=({0: rows}, {0: 2 * rows}, None)
    )
    executable = mlc.compile(mlc.load(program))
    assert [port.name for port in executable.inputs] == ["x", "log"]
    for n in (4, 2):
        x, log = torch.randn(n, 2), torch.zeros(2 * n)
        got = executable.run({"x": x.numpy(), "log": log.numpy()})
        want = model(x, log) | {"log": log}
        assert_same(got, {name: value.numpy() for name, value in want.items()}, ulps=8, scale=1)
    executable.reset()
    assert executable(np.zeros((2, 2), "float32"), np.zeros(4, "float32"))[1].tolist() == [5, 7]
    with pytest.raises(mlc.ShapeError, match="is 10, and was exported for at most 9"):
        executable(np.zeros((10, 2), "float32"), np.zeros(20, "float32"))


@pytest.mark.slow
def test_control_flow_and_sizes_that_depend_on_data(torch):
    def function(x):
        halved = torch.while_loop(lambda v: v.abs().sum() > 1, lambda v: (v / 2,), (x,))[0]
        chosen = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
        return halved, chosen, x[x > 0] * 2, x.nonzero(), x + (x > 0).sum().item()

    executable = mlc.compile(mlc.load(exported(torch, function, torch.randn(5))))
    for x in (torch.tensor([3.0, 0, -1, 8, 0]), -torch.ones(5)):
        halved = x / 2 ** int(np.ceil(np.log2(x.abs().sum().item())))
        want = halved, x.sin() if x.sum() > 0 else x.cos(), x[x > 0] * 2, x.nonzero(), x + (x > 0).sum()
        assert_same(executable(x.numpy()), tuple(y.numpy() for y in want), ulps=4)


def test_an_archive_is_refused_with_the_way_out(tmp_path):
    (tmp_path / "m.pt2").write_bytes(b"PK\x03\x04")
    with pytest.raises(mlc.FileError, match=r"mlc\.load\(torch\.export\.load\(path\)\)"):
        mlc.load(tmp_path / "m.pt2")
