"""`torch.compile(backend="mlc")` does what eager PyTorch does."""

import copy

import pytest

import mlc
import mlc.torch_backend


@pytest.fixture
def compiled(torch):
    return lambda function, **options: torch.compile(function, backend="mlc", fullgraph=True, **options)


def test_parameters_are_current_and_sizes_become_dynamic(torch, compiled, compilations):
    model = torch.nn.Sequential(torch.nn.Linear(6, 9), torch.nn.GELU(), torch.nn.LayerNorm(9)).requires_grad_(False)
    fast = compiled(model)
    for rows in (3, 4, 17, 40):
        model[0].weight.mul_(0.5)
        model[0].bias = torch.nn.Parameter(torch.randn(9), requires_grad=False)
        x = torch.randn(rows, 6)
        torch.testing.assert_close(fast(x), model(x))
    assert len(compilations) == 2


def test_tensors_pass_without_a_copy(torch, compiled, monkeypatch):
    passed = []

    def spying(module):
        executable = mlc.compile(module)
        return lambda *arrays: passed.extend([*arrays, executable(*arrays)]) or passed[-1]

    monkeypatch.setattr(mlc.torch_backend, "Executable", spying)
    x = torch.randn(2, 3, 4, 5).bfloat16().contiguous(memory_format=torch.channels_last)
    y = compiled(torch.relu)(x)
    torch.testing.assert_close(y, x.relu(), check_stride=True)
    assert [array.ctypes.data for array in passed] == [x.data_ptr(), y.data_ptr()]
    assert all(array.flags.c_contiguous for array in passed)


def test_writes_and_views_share_memory_as_in_eager(torch, compiled):
    def function(x, y):
        x[1:, ::2] += y[0]
        x.t()[0].clamp_(min=0)
        z = (x.t() * 2).unsqueeze(0)
        return x[1], z, z[0, 1:3].t(), y.expand(2, 3), x.unfold(1, 2, 1) + x.as_strided((4, 4, 2), (1, 2, 3))

    base = torch.randn(5, 5)
    inputs = [(base.clone()[1:], torch.arange(6.0)[::2]) for _ in range(2)]
    want = function(*inputs[0])
    got = compiled(function)(*inputs[1])
    torch.testing.assert_close(got, want, check_stride=True)
    for results in (got, want):
        results[0].add_(1)
        results[2].zero_()
    torch.testing.assert_close((got, inputs[1]), (want, inputs[0]))


@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_training_follows_eager_with_its_buffers(torch, compiled, dynamic):
    nn = torch.nn
    layers = [nn.Conv2d(2, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(2)]
    eager = nn.Sequential(*layers, nn.Flatten(), nn.Linear(16, 3)).double()
    twin = copy.deepcopy(eager)
    batches = [
        (torch.randn(n, 2, 7, 6).double(), torch.randint(3, (n,))) for n in ((5, 9, 8) if dynamic else (5, 5, 5))
    ]
    for model, forward in ((eager, eager), (twin, compiled(twin, dynamic=dynamic))):
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for x, labels in batches:
            optimizer.zero_grad()
            nn.functional.cross_entropy(forward(x), labels).backward()
            optimizer.step()
    torch.testing.assert_close(twin.state_dict(), eager.state_dict())


def test_dropout_is_fresh_seeded_and_matches_its_gradient(torch, compiled):
    dropout = compiled(lambda x: torch.nn.functional.dropout(x, 0.25))
    x = torch.ones(20_000, requires_grad=True)
    first = dropout(x)
    first.sum().backward()
    assert (
        torch.equal(first, x.grad) and abs(first.mean() - 1) < 0.02 and abs((first == 0).float().mean() - 0.25) < 0.02
    )
    assert not torch.equal(dropout(x), first)
    torch.manual_seed(0)
    assert torch.equal(dropout(x), first)


@pytest.mark.slow
def test_python_numbers_and_sizes_as_values(torch, compiled):
    def function(x, n, scale):
        return x[: n // 2, -1] * scale + x.shape[0] ** 0.5, torch.arange(n + x.shape[1]), x.reshape(-1)[::2], n + 1

    fast = compiled(function, dynamic=True)
    for rows, n, scale in ((7, 5, 0.5), (9, 12, 1.5), (4, 6, 2.5)):
        x = torch.randn(rows, rows + 3)
        torch.testing.assert_close(fast(x, n, scale), function(x, n, scale))


def test_an_operator_without_a_rule_is_named_with_its_line(torch, compiled):
    with pytest.raises(Exception, match=r"unsupported PyTorch operators: mode\n  at .*test_backend.py:\d+: compiled"):
        compiled(lambda x: torch.mode(x))(torch.ones(3))


def test_a_bad_index_raises_at_its_line(torch, compiled):
    look_up = compiled(lambda table, i: torch.nn.functional.embedding(i, table))
    for index in (3, -1):
        with pytest.raises(IndexError, match=r"test_backend.py:\d+: look_up ="):
            look_up(torch.ones(3, 2), torch.tensor([0, index]))


@pytest.mark.slow
def test_a_transformer_from_the_hub(torch, compiled):
    transformers = pytest.importorskip("transformers")
    name = "sentence-transformers/all-MiniLM-L6-v2"
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        model = transformers.AutoModel.from_pretrained(name, num_hidden_layers=2).eval()
    except OSError as error:
        pytest.skip(f"cannot download {name}: {error}")
    fast = compiled(model, dynamic=True)
    for texts in (["A short one.", "A sentence that is a good deal longer."], ["One", "Two words", "And three words"]):
        tokens = tokenizer(texts, padding=True, return_tensors="pt")
        with torch.no_grad():
            torch.testing.assert_close(fast(**tokens).to_tuple(), model(**tokens).to_tuple(), rtol=1e-4, atol=1e-4)


@pytest.mark.slow
def test_the_fused_layers_of_inference(torch, compiled):
    nn = torch.nn
    layers = [nn.TransformerEncoderLayer(8, 2, 12, 0, name, batch_first=True) for name in ("relu", "gelu")]
    layers[1].norm_first = True
    model = nn.ModuleList([*layers, nn.BatchNorm1d(5)]).eval()
    model[2].running_mean.normal_()
    padding = torch.arange(5) > torch.tensor([[2], [4]])

    def function(x):
        return model[2](model[1](model[0](x, src_key_padding_mask=padding), torch.ones(5, 5).triu(1).bool()))

    x = torch.randn(2, 5, 8)
    with torch.no_grad():
        torch.testing.assert_close(compiled(function)(x), function(x))
