import pytest
import torch
from torch import nn
from torch.distributions import MultivariateNormal, Normal

from credibly.nn import FlipoutLinear, MeanFieldLinear, MNFLinear, PointLinear, kl_divergence
from credibly.nn.devices import seeded
from credibly.nn.mnf import MaskedFlow, MaskedStep

BAYESIAN = [MeanFieldLinear, FlipoutLinear, MNFLinear]


@pytest.fixture(autouse=True)
def seed():
    with seeded(0):
        yield


def noisy(kind, *sizes, **options):
    """A layer whose weights are far from certain."""
    layer = kind(*sizes, **options)
    with torch.no_grad():
        layer.weight.normal_()
        for rho in (layer.weight_rho, layer.bias_rho):
            if rho is not None:
                rho.uniform_(-1.5, -0.2)
    return layer


@pytest.mark.parametrize("kind", [MeanFieldLinear, FlipoutLinear])
def test_kl_matches_monte_carlo(kind):
    layer = noisy(kind, 3, 2)
    ratio = 0
    pairs = [(layer.weight, layer.weight_rho), (layer.bias, layer.bias_rho)]
    for draws, (mean, rho) in zip(layer.draw(20_000), pairs, strict=True):
        q = Normal(mean, nn.functional.softplus(rho))
        ratio = ratio + (q.log_prob(draws) - Normal(0, 1).log_prob(draws)).flatten(1).sum(1)
    assert abs(ratio.mean() - layer.kl()) < 4 * ratio.std() / 20_000**0.5


@pytest.mark.parametrize("kind", [MeanFieldLinear, FlipoutLinear])
def test_output_has_mean_xm_and_variance_x2_sigma2(kind):
    one = noisy(kind, 3, 2, bias=False)
    many = kind(3, 2, bias=False, members=40_000)
    many.load_state_dict({k: v.expand(40_000, -1, -1) for k, v in one.state_dict().items()})
    x = torch.tensor([[1.0, -2.0, 0.5]])
    out = many(x.expand(40_000, 1, 3))
    torch.testing.assert_close(out.mean(0), x @ one.weight, atol=0.03, rtol=0)
    variance = x**2 @ nn.functional.softplus(one.weight_rho) ** 2
    torch.testing.assert_close(out.var(0), variance, atol=0, rtol=0.04)


@pytest.mark.parametrize(("kind", "share"), [(MeanFieldLinear, 1), (FlipoutLinear, 1 / 16)])
def test_flipout_divides_the_gradient_variance_by_the_batch(kind, share):
    layer = kind(1, 1, bias=False, members=40_000)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.weight_rho)
    (layer(torch.ones(40_000, 16, 1)).square().mean(1) / 2).sum().backward()
    assert layer.weight.grad.var().item() == pytest.approx(share * 0.693147**2, rel=0.06)


def test_flow_step_jacobian():
    step, z = MaskedStep(6, 5).double(), torch.randn(6).double()
    for parameter in step.parameters():
        nn.init.normal_(parameter)
    mask = torch.tensor([1.0, 0, 0, 1, 0, 1]).double()
    moved, log_det = step(z, mask)
    jacobian = torch.autograd.functional.jacobian(lambda z: step(z, mask)[0], z)
    torch.testing.assert_close(log_det, jacobian.slogdet()[1])
    assert torch.equal(moved[mask == 1], z[mask == 1])
    assert not (moved == z)[mask == 0].any()


def test_a_whole_flows_jacobian():
    flow, z = MaskedFlow(6, 3, 5).double(), torch.randn(6).double()

    def move(z):
        with seeded(1):  # the same masks each time
            return flow(z)

    jacobian = torch.autograd.functional.jacobian(lambda z: move(z)[0], z)
    torch.testing.assert_close(move(z)[1], jacobian.slogdet()[1])


def test_mnf_kl_known_answer():
    layer = MNFLinear(20, 2, members=5000, flow_depth=1, flow_width=1)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    assert layer.kl().item() / (5000 * 20) == pytest.approx(0.38846, abs=0.008)


def test_mnf_kl_bounds_the_exact_one():
    one = noisy(MNFLinear, 3, 4, bias=False, flow_depth=0)
    many = MNFLinear(3, 4, bias=False, flow_depth=0, members=5000)
    many.load_state_dict(
        {
            k: v.expand(5000, -1, -1) if v.ndim == 2 else v.expand(5000, 1, -1)
            for k, v in one.state_dict().items()
        }
    )
    rows, v = one.weight, one.z_log_variance.exp()[:, None, None]
    cov = torch.diag_embed(one.weight_rho.exp() ** 2) + v * rows[:, :, None] * rows[:, None]
    q = MultivariateNormal(one.z_mean[:, None] * rows, cov)
    exact = torch.distributions.kl_divergence(q, MultivariateNormal(torch.zeros(4), torch.eye(4)))
    assert exact.sum() < many.kl() / 5000


def test_mnf_caps_sigma_in_forward_and_kl():
    layer, results = noisy(MNFLinear, 3, 2), []
    for rho in (0.0, 3.0):
        nn.init.constant_(layer.weight_rho, rho)
        nn.init.constant_(layer.bias_rho, rho)
        with seeded(1):
            results.append((layer(torch.ones(4, 3)), layer.kl()))
    torch.testing.assert_close(*results)


def test_mnf_forward_matches_its_drawn_weights():
    layer, x = noisy(MNFLinear, 4, 2), torch.randn(4)
    weight, bias = layer.draw(60_000)
    drawn, direct = x @ weight + bias, layer(x.expand(60_000, 4))
    torch.testing.assert_close(drawn.mean(0), direct.mean(0), atol=0.04, rtol=0)
    torch.testing.assert_close(drawn.T.cov(), direct.T.cov(), atol=0.04, rtol=0.04)


@pytest.mark.parametrize("kind", BAYESIAN)
def test_layers_work_in_any_network(kind):
    network = nn.Sequential(
        kind(3, 5), nn.ReLU(), nn.Linear(5, 5), nn.Sequential(kind(5, 2, False))
    )
    out = network(torch.zeros(7, 4, 3))
    with seeded(1):
        total = kl_divergence(network)
    with seeded(1):
        torch.testing.assert_close(total, network[0].kl() + network[3][0].kl())
    (out.sum() + total).backward()
    assert out.shape == (7, 4, 2)
    assert all(p.grad is not None and p.grad.isfinite().all() for p in network.parameters())
    assert kl_divergence(PointLinear(2, 2)) == 0
