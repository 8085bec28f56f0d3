"""PyTorch's functions through the backend, and their gradients, beside eager PyTorch. A group is one program."""

import pytest

from tests.importers.stablehlo.cases import expressions

GROUPS = {
    "elementwise": """
        x + 2 * y, torch.sub(x, y, alpha=3), x / k.add(1), x ** 2, 2 ** x, x.abs() ** y, x.clamp(y, y.abs()), x.sign()
        (k - 2) // 3, torch.div(k - 2, 3, rounding_mode="trunc"), (k - 2) % 3, torch.fmod(k - 2, 3), k ** (k - 2)
        k << 2
        x.bfloat16() * 0.3, (x * 99).byte(), k > 1.5, k.byte() == 258, x.masked_fill(k > 1, 7), (k > 1) ^ (x > 0)
        F.gelu(x), F.gelu(x, approximate="tanh"), F.silu(x), F.hardtanh(x), F.softplus(x), F.elu(x), x.erfc(), x.round()
    """,
    "shapes and indices": """
        x.t().reshape(-1), x[1:, ::2], x[-1], torch.cat([x, k], 1), x.flip(0).repeat(2, 1), x.diagonal(1), x.split(4, 1)
        F.pad(x, (1, -2, 0, 1), value=3), F.pad(x[None], (2, 1), "replicate"), x.triu(), x.roll(2, 1), x.diag_embed()
        x[k[0] - 2], x[:, k], x.gather(1, k), x.index_select(0, k[1]), F.embedding(k, x), x.scatter_add(0, k, y)
        x.scatter_reduce(1, k, y, "mean", include_self=False), x.index_put((k[0],), y[0], True)
        x.masked_scatter(k > 1, y)
        torch.arange(0.5, 3, 0.7), torch.linspace(0, 1, 5), F.one_hot(k, 4)
        [F.embedding_bag(k.flatten(), x, torch.tensor([0, 4, 4, 20]), mode=m) for m in ("sum", "mean", "max")]
    """,
    "reductions": """
        x.sum(), x.mean(0), x.var(1), x.prod(1), k.any(0), x.max(1), k.min(0), x.amax(), x.argmin(), x.norm()
        x.logsumexp(1)
        x.cumsum(1), k.cummax(1), x.logcumsumexp(0), x.softmax(1), x.log_softmax(0), x.median(1), x.topk(2)
        x.kthvalue(2)
        w.sort(stable=True), w.sort(descending=True, stable=True), w.topk(2).values, w.max(0)
        k.sort(dim=0, stable=True)
        torch.bucketize(x.detach(), torch.tensor([-1.0, 0, 1]))
    """,
    "layers": """
        x @ y.t(), F.linear(x, y, x[:, 0]), F.layer_norm(x, (6,), y[0], y[1]), F.group_norm(image, 2)
        F.conv2d(image, filters, x[0], (2, 1), (1, 0), (1, 2), 2), F.conv_transpose2d(image, filters[:4], None, 2, 1, 1)
        F.max_pool2d(image, 3, 2, 1, ceil_mode=True), F.avg_pool2d(image, 3, 2, 1, True, False)
        F.adaptive_avg_pool2d(image, (3, 4)), F.adaptive_max_pool2d(image, (2, 4))
        F.interpolate(image, (9, 4), mode="bilinear")
        F.scaled_dot_product_attention(image, image[:, :2].sin(), image[:, 2:], is_causal=True, enable_gqa=True)
        F.scaled_dot_product_attention(image, image, image, torch.ones(7, 7).triu(1).bool())
    """,
    "numerics": """
        torch.fft.irfft2(torch.fft.rfft2(x) * 1j, norm="ortho"), torch.fft.ifft(x).abs()
        torch.linalg.solve(x[:, :5], y), torch.linalg.cholesky(x @ x.t()), torch.linalg.slogdet(x[:, :5])
    """,
}


@pytest.mark.parametrize("group", [pytest.param(name, marks=pytest.mark.slow) for name in GROUPS])
def test_a_group_of_functions(torch, group):
    from torch._functorch.aot_autograd import aot_function
    from torch.utils._pytree import tree_leaves

    from mlc.importers.torch import decompositions
    from mlc.torch_backend import compile_graph

    shapes = {"x": (5, 6), "y": (5, 6), "image": (2, 4, 7, 6), "filters": (6, 2, 3, 2)}
    trained = {name: torch.randn(shape, dtype=torch.float64, requires_grad=True) for name, shape in shapes.items()}
    inputs = trained | {"k": torch.randint(4, (5, 6)), "w": torch.tensor([0.0, torch.nan, -0.0, 2, -torch.inf, 2])}
    texts = expressions(GROUPS[group])

    def function(values):
        return [tree_leaves(eval(text, {"torch": torch, "F": torch.nn.functional, **values})) for text in texts]

    def with_gradients(results):
        losses = [y.sin().sum() for y in tree_leaves(results) if y.requires_grad and y.dtype == torch.float64]
        gradients = torch.autograd.grad(sum(losses), list(trained.values()), materialize_grads=True)
        return dict(zip(texts, results, strict=True)) | {"gradients": gradients}

    got = with_gradients(aot_function(function, compile_graph, decompositions=decompositions())(inputs))
    torch.testing.assert_close(got, with_gradients(function(inputs)), equal_nan=True)


@pytest.mark.slow
def test_random_operators_have_their_distributions(torch):
    def draw(weights):
        n = 20_000
        classes = torch.multinomial(weights, n, True), torch.multinomial(weights.expand(n, 3), 2)[:, 0]
        return torch.rand(n), torch.randn(n), torch.randint(2, 5, (n,)), *classes, torch.randperm(50)

    *samples, permutation = torch.compile(draw, backend="mlc", fullgraph=True)(torch.tensor([1.0, 0, 3]))
    moments = [(x.double().mean().item(), x.double().var().item()) for x in samples]
    expected = [(0.5, 1 / 12), (0, 1), (3, 2 / 3), (1.5, 0.75), (1.5, 0.75)]
    torch.testing.assert_close(moments, [tuple(map(float, pair)) for pair in expected], rtol=0, atol=0.04)
    assert sorted(permutation.tolist()) == list(range(50)) != permutation.tolist()
