"""What an executable, a saved module and the tools do with a model's state."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mlc
from mlc import compiler
from mlc.cli import run
from tests.exporter import toolchains
from tests.importers.tflite import streaming
from tests.importers.tflite.building import Operator, fed, pack
from tests.runtime.foreign import Foreign

TOTAL = pack(*streaming.running_total())  # its first result is minus the total so far, which starts at 1, 2, 3
ONES = np.ones(3, "float32")


def total(executable):
    """The first element of the total before a call, which adds 1."""
    return -executable.run({"t0": ONES})["t1"][0]


@pytest.fixture
def started():
    executable = mlc.compile(mlc.load(TOTAL))
    assert [total(executable), total(executable)] == [1, 2]
    return executable


def test_state_is_a_port_of_the_module_but_not_of_the_executable(started):
    module = mlc.load(TOTAL)
    assert module.state == {"started.next": "started", "total.next": "total"}  # and the gain is a constant
    assert [port.name for port in module.inputs] == ["t0", "total", "started"]
    assert [port.name for port in (*started.inputs, *started.outputs)] == ["t0", "t1", "t2"]
    with pytest.raises(mlc.ArgumentError, match="there is no input 'total'"):
        started(ONES, total=ONES)


@pytest.mark.any_target
def test_reset(started):
    started.reset()
    assert [total(started), total(started)] == [1, 2]


def test_state_follows_the_inputs_between_the_host_and_a_gpu():
    executable = mlc.compile(mlc.load(TOTAL), target="cuda-sim")
    on_device = [executable(Foreign(ONES))[0] for _ in range(2)]
    assert [-result.numpy()[0] for result in on_device] == [1, 2]
    assert total(pickle.loads(pickle.dumps(executable))) == total(executable) == 3


def test_a_module_without_state_can_be_reset_and_copied():
    executable = mlc.compile(mlc.jit(lambda x: x + 1).trace(ONES))
    executable.reset()
    assert copy.copy(executable)(ONES).tolist() == [2, 2, 2]
    assert type(executable.__call__).__name__ == "builtin_function_or_method"


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_has_its_own_state_and_compiles_nothing(started, duplicate, monkeypatch):
    monkeypatch.delattr(compiler, "binary")
    twin = duplicate(started)
    assert [total(twin), total(twin), total(started)] == [3, 4, 3]
    twin.reset()
    assert [total(twin), total(started)] == [1, 4]


def test_each_arrival_of_a_pickle_has_its_own_state(started):
    data = pickle.dumps(started)
    first, second = pickle.loads(data), pickle.loads(data)
    assert [total(first), total(first), total(second), total(started)] == [3, 4, 3, 3]
    first.reset()
    assert total(first) == 1


def test_calls_from_threads_take_turns(started):
    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(lambda _: total(started), range(2000)))
    assert sorted(seen) == list(range(3, 2003))


def test_a_failed_call_and_a_profile_leave_the_state(started):
    with pytest.raises(mlc.ShapeError):
        started(np.ones(4, "float32"))
    assert started.profile(ONES).seconds > 0
    assert total(started) == 3


@pytest.mark.any_target
def test_the_caller_cannot_reach_the_state_through_an_input_or_a_result():
    (main, once), x = streaming.initialized(last=[0.0, 0.0, 0.0]), fed(ONES)
    before = main.read(last := main.variable("last"))
    main.assign(last, x)
    executable = mlc.compile(mlc.load(pack(main.graph([x], [before, main.read(last)]), once)))
    frame = ONES.copy()
    _, echo = executable(frame)
    frame[:] = echo[:] = 9
    assert executable(frame)[0].tolist() == [1, 1, 1]


@pytest.mark.parametrize("suffix", ["mlc", "mlir"])
def test_a_saved_module_keeps_its_initial_values(tmp_path, suffix):
    module = mlc.load(TOTAL)
    module.save(path := tmp_path / f"total.{suffix}")
    assert mlc.structural_equal(mlc.load(path), module)
    executable = mlc.compile(mlc.load(path, outputs=["t1"]))
    assert [total(executable), total(executable)] == [1, 2]


def test_a_lowered_module_keeps_its_state():
    executable = mlc.compile(mlc.Module(compiler.lower(mlc.load(TOTAL))))
    assert [total(executable), total(executable)] == [1, 2]


def test_the_pairing_is_part_of_the_program_and_is_checked():
    text = mlc.load(TOTAL).text()
    assert not mlc.structural_equal(mlc.parse(text.replace("mlc.state", "note")), mlc.parse(text))
    with pytest.raises(mlc.Error, match=r"mlc\.state must name an input of the result's dtype and rank"):
        mlc.compile(mlc.parse(text.replace('mlc.state = "total"', 'mlc.state = "started"')))


def test_a_cut_keeps_the_state_that_its_outputs_read():
    assert not mlc.load(TOTAL, outputs=["t2"]).state
    executable = mlc.compile(mlc.load(TOTAL, outputs=["t1"]))
    assert [total(executable), total(executable)] == [1, 2]


def test_a_state_tensor_can_be_fed_and_fetched():
    graphs = streaming.rnn(np.random.RandomState(0), operator="RNN")
    x, file = graphs[0].inputs[0].array, pack(*graphs)
    stateful = mlc.compile(mlc.load(file))
    plain = mlc.compile(mlc.load(file, inputs=["t0", "t5"]))
    fetching = mlc.compile(mlc.load(file, outputs=["t5"]))
    first = stateful(x)
    np.testing.assert_array_equal(fetching(x), first)
    np.testing.assert_array_equal([plain(x, first), plain(x, first)], [stateful(x)] * 2)


@pytest.mark.parametrize("form", ["float", "integer"])
def test_a_dynamic_batch_keeps_its_size_until_a_reset(form):
    def layer(batch):
        return pack(*streaming.lstm(np.random.RandomState(0), form, batch=batch, width=3, steps=2))

    dtype = "int8" if form == "integer" else "float32"
    x = streaming.like(np.random.RandomState(1), np.zeros((3, 2, 3), dtype))
    executable = mlc.compile(mlc.load(layer(1), inputs={"t0": mlc.Spec(("n", 2, 3), dtype)}))
    executable(x)
    second = executable(x)
    with pytest.raises(mlc.ShapeError, match=r"batch of 3, and the input of 1: call reset\(\)"):
        executable(x[:1])
    executable.reset()
    fixed = mlc.compile(mlc.load(layer(1)))
    np.testing.assert_allclose(executable(x[2:]), fixed(x[2:]), rtol=1e-5)
    np.testing.assert_allclose(second[2:], fixed(x[2:]), rtol=1e-5)


def test_mlc_run_makes_the_first_call(tmp_path, capsys):
    (path := tmp_path / "total.tflite").write_bytes(TOTAL)
    assert run.main([str(path), "--input", "t0=[2,2,2]"]) == run.main([str(path), "--describe"]) == 0
    printed = capsys.readouterr().out
    assert "t1: float32[3] = [-1.0, -2.0, -3.0]" in printed and "total" not in printed


CALLER = """
#include <stdio.h>
#include "total.h"
int main(void) {
    const float ones[3] = {1, 1, 1}, zeros[3] = {0};
    total_context *context = total_new(1);
    total_inputs inputs = {ones, zeros, false};
    total_results results;
    for (int call = 0; call < 3 && total_run(context, &inputs, &results) == TOTAL_OK; call++) {
        printf("%g ", results.t1[0]);
        ASSIGNMENTS
    }
    total_free(context);
}
"""


def test_a_c_program_passes_the_state_on_as_the_header_says(tmp_path):
    toolchains.require("gcc")
    mlc.export(mlc.load(TOTAL), tmp_path / "total.o")
    lines = (tmp_path / "total.h").read_text(encoding="utf-8").splitlines()
    assignments = "".join(line.removesuffix("*/") for line in lines if "= results." in line)
    command = toolchains.build(tmp_path, CALLER.replace("ASSIGNMENTS", assignments), "total.o")
    assert toolchains.succeed(command, tmp_path) == b"-1 -2 -3 "


def test_variables_that_cannot_be_compiled():
    main, x = streaming.Block(), fed(ONES)
    found = main.read(main.variable("blank"))
    with pytest.raises(mlc.UnsupportedError, match="variable 'blank' may be read before it is assigned"):
        mlc.load(pack(main.graph([x], [found])))
    main, once = streaming.initialized(v=1.0)
    found = main.read(main.variable("v"))
    main.assign(main.variable("v"), x)
    with pytest.raises(mlc.UnsupportedError, match="'v' changes from float32 of rank 0 to float32 of rank 1"):
        mlc.load(pack(main.graph([x], [found]), once))
    main.operators[1:] = [Operator("READ_VARIABLE", [x], [found])]
    with pytest.raises(mlc.Error, match="must come from VAR_HANDLE"):
        mlc.load(pack(main.graph([x], [found]), once))
