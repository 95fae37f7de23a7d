"""The numbers, against dense.py."""

import math

import pytest
import torch
from dense import CELLS, INDICES, assert_close, chosen_columns, curvature, evidence, jacobian, options_for, problem
from laplace_cpp import FullLaplace, KronLLLaplace, Laplace, LaplaceWarning, marglik_training, utils
from torch import nn

EXACT_CELLS = [cell for cell in CELLS if cell[1] in ("full", "diag", "lowrank", "gp")]
LIKELIHOODS = ["regression", "classification"]


def fitted(case, weights="all", structure="full", **options):
    la = Laplace(case.model, case.likelihood, weights, structure, **options_for(weights, structure), **options)
    la.fit(case.loader)
    return la


@pytest.mark.parametrize(("weights", "structure"), EXACT_CELLS)
def test_a_regression_has_the_dense_posterior(weights, structure):
    case = problem()
    la = fitted(case, weights, structure, prior_precision=0.7, sigma_noise=0.4, temperature=2.0)
    matrix = curvature(case, weights, structure)
    precision = matrix / (0.4**2 * 2) + 0.7 * torch.eye(len(matrix)).double()
    outputs, jacobians = jacobian(case.model, case.new)
    rows = jacobians[..., chosen_columns(weights)].flatten(0, 1)
    joint = rows @ precision.inverse() @ rows.T

    mean, covariance = la(case.new)
    assert_close(mean, outputs)
    assert_close(covariance, torch.stack([joint[i : i + 3, i : i + 3] for i in range(0, 15, 3)]), 1e-6)
    assert_close(la(case.new, diagonal_output=True)[1], joint.diag().view(5, 3), 1e-6)
    assert_close(la(case.new, joint=True)[0], outputs.flatten())
    assert_close(la(case.new, joint=True)[1], joint, 1e-6)
    assert_close(la.posterior_covariance, precision.inverse(), 1e-6)
    assert_close(la.posterior_variance, precision.inverse().diag(), 1e-6)
    assert la.n_data == 20


def test_each_structure_gives_its_precision_in_its_own_form():
    case = problem()
    wanted = curvature(case) + torch.eye(31)
    assert_close(fitted(case).posterior_precision, wanted)
    assert_close(fitted(case, "all", "diag").posterior_precision, wanted.diag())
    assert_close(fitted(case, "subnetwork").posterior_precision, wanted[INDICES][:, INDICES])
    (vectors, values), prior = fitted(case, "all", "lowrank").posterior_precision
    assert_close(vectors * values @ vectors.T + prior.diag(), wanted, 1e-6)

    operator = fitted(case, "last_layer", "kron").posterior_precision
    blocks = torch.block_diag(wanted[16:28, 16:28], wanted[28:, 28:])  # exact for a regression's last layer
    assert_close(operator.to_matrix(), blocks)
    assert_close(operator.diag(), blocks.diag())
    assert_close(operator.logdet(), blocks.logdet())
    assert_close(operator.bmm(blocks[None]), torch.eye(15).double()[None])


def test_a_classifier_has_the_probit_link():
    case = problem("classification")
    outputs, jacobians = jacobian(case.model, case.new)
    variances = torch.einsum("ncp,pq,ncq->nc", jacobians, (curvature(case) + torch.eye(31)).inverse(), jacobians)
    assert_close(fitted(case)(case.new), (outputs / (1 + math.pi / 8 * variances).sqrt()).softmax(-1))


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
@pytest.mark.parametrize("prior_form", ["scalar", "layerwise", "diag"])
@pytest.mark.parametrize(("weights", "structure"), [("all", "full"), ("all", "diag"), ("subnetwork", "full")])
def test_the_evidence_and_its_gradients(likelihood, prior_form, weights, structure):
    case = problem(likelihood)
    la = fitted(case, weights, structure, temperature=1.5)
    count = len(chosen_columns(weights))
    layer_of = torch.bucketize(chosen_columns(weights), torch.tensor([12, 16, 28]), right=True).unique(
        return_inverse=True
    )[1]
    places = {"scalar": torch.zeros(count).long(), "layerwise": layer_of, "diag": torch.arange(count)}[prior_form]
    prior = (0.5 + torch.rand(int(places.max()) + 1).double()).requires_grad_()
    sigma = torch.tensor(0.6 if likelihood == "regression" else 1.0, dtype=torch.float64, requires_grad=True)
    la.prior_mean = mean = torch.randn(count).double().requires_grad_()
    variables = [prior, mean, sigma] if likelihood == "regression" else [prior, mean]

    found = la.log_marginal_likelihood(prior, sigma)
    wanted = evidence(case, curvature(case, weights, structure), weights, prior[places], sigma, 1.5, mean)
    assert_close(found, wanted)
    assert_close(la.prior_precision_diag, prior[places])
    for own, dense in zip(torch.autograd.grad(found, variables), torch.autograd.grad(wanted, variables), strict=True):
        assert_close(own, dense, 1e-6)


@pytest.mark.parametrize("structure", ["kron", "ekfac", "gp", "lowrank"])
def test_the_evidence_has_the_gradients_of_its_own_values(structure):
    la = fitted(problem(), "all", structure)
    prior = torch.tensor([0.5, 1.0, 2.0, 3.0], dtype=torch.float64, requires_grad=True)
    sigma = torch.tensor(0.6, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(la.log_marginal_likelihood, (prior, sigma), atol=1e-4)


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_tuning_by_the_evidence_reaches_its_optimum(likelihood):
    case = problem(likelihood)
    by_steps, exact = fitted(case, "all", "kron"), fitted(case, "all", "kron")
    assert by_steps.prior_precision.tolist() == [1.0]
    by_steps.optimize_prior_precision(n_steps=400)
    exact.tune(sigma_noise=1.0 if likelihood == "regression" else None)
    assert_close(by_steps.prior_precision, exact.prior_precision, 1e-2)
    assert by_steps.sigma_noise == 1
    by_steps.optimize_prior_precision(prior_structure="layerwise")
    assert len(by_steps.prior_precision) == 4
    assert by_steps.log_marginal_likelihood() > exact.log_marginal_likelihood()


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_a_grid_in_one_pass_picks_what_a_pass_for_each_value_does(likelihood):
    case = problem(likelihood, rows=40)
    with torch.no_grad():
        case.model[3].weight *= 20 if likelihood == "classification" else 1
    la = fitted(case, "all", "kron", sigma_noise=0.8 if likelihood == "regression" else 1)
    held_out = [(case.x * 2, case.y.roll(1, 0))]

    def nll(*arguments):
        if likelihood == "classification":
            return nn.functional.nll_loss(arguments[0].log(), arguments[1])
        return nn.functional.gaussian_nll_loss(arguments[0], arguments[2], arguments[1] + 0.8**2)

    grid = {"method": "gridsearch", "val_loader": held_out, "grid_size": 17}
    la.optimize_prior_precision(**grid)
    in_one_pass = la.prior_precision
    la.optimize_prior_precision(**grid, loss=nll)
    assert la.prior_precision == in_one_pass
    assert in_one_pass < 1e4


def test_a_float32_prior_changes_in_place_and_only_when_it_is_changed():
    case = problem("classification")
    la = Laplace(case.model.float(), "classification")
    la.fit(case.loader)
    la.tune(case.loader, link="pairwise")
    tuned = la(case.new)
    la.log_marginal_likelihood(la.prior_precision)
    assert la(case.new).equal(tuned)
    la.prior_precision.fill_(2)
    with pytest.warns(LaplaceWarning, match="exponent"):
        assert la.summary()["prior_precision"] == pytest.approx(2)
    la.update(case.loader)
    assert la.summary()["link"] == "pairwise"
    with pytest.raises(ZeroDivisionError):
        la.optimize_prior_precision(method="gridsearch", val_loader=case.loader, loss=lambda *values: 1 / 0)
    assert la.prior_precision == 2


def test_a_layerwise_prior_stays_layerwise():
    la = fitted(problem(), "last_layer", "kron", prior_precision=torch.tensor([2.0, 3.0]))
    la.tune()
    assert len(la.prior_precision) == 2


def test_each_output_may_have_its_own_noise():
    case = problem(rows=400)
    levels = torch.tensor([0.1, 1.0, 3.0]).double()
    case.y = case.model.eval()(case.x).detach() + levels * case.y
    prediction = fitted(case, "last_layer", noise="per-output").predict(case.new)
    assert_close((prediction.total_variance - prediction.variance)[0].sqrt() / levels, torch.ones(3).double(), 0.1)


def test_an_update_is_one_fit_on_all_rows_even_after_more_training():
    case = problem()
    la = Laplace(case.model, "regression", "all", "full")
    la.fit((case.x[:8], case.y[:8]), override=False)
    la.fit((case.x[8:], case.y[8:]), override=False)
    before = curvature(case)
    assert_close(la.posterior_precision, before + torch.eye(31))
    with torch.no_grad():
        case.model[0].weight += 0.3
    la.fit(case.loader, override=False)
    assert_close(la.posterior_precision, before + curvature(case) + torch.eye(31))
    assert la.n_data == 40


@pytest.mark.parametrize(("weights", "structure"), [("all", "full"), ("subnetwork", "full"), ("last_layer", "kron")])
def test_draws_of_the_weights_have_the_posteriors_moments_and_density(weights, structure):
    la = fitted(problem(), weights, structure)
    draws = la.sample(20_000)
    assert draws.shape == (20_000, la.n_params)
    assert_close(draws.mean(0), la.mean, 0.05)
    own, centre = (draws[:, INDICES], la.mean[INDICES]) if weights == "subnetwork" else (draws, la.mean)
    assert_close(own.T.cov(), la.posterior_covariance, 0.08)
    dense = torch.distributions.MultivariateNormal(centre, la.posterior_covariance)
    assert_close(la.log_prob(own[0]), dense.log_prob(own[0]))
    assert_close(la.log_prob(own[0], normalized=False), dense.log_prob(own[0]) - dense.log_prob(centre))


def test_draws_of_the_outputs_go_together_as_asked():
    case = problem()
    la = fitted(case)
    joint = la.joint_covariance(case.new)
    by_row = joint * torch.block_diag(*[torch.ones(3, 3)] * 5)
    for options, wanted in [({"joint": True}, joint), ({}, by_row), ({"diagonal_output": True}, joint.diag().diag())]:
        draws = la.functional_samples(case.new, n_samples=40_000, **options)
        assert_close(draws.flatten(1).T.cov(), wanted, 0.04)
    la.prior_precision = 1e4  # so narrow that the network is linear in its weights
    mean, variance = la(case.new, pred_type="nn", link_approx="mc", n_samples=3000)
    assert_close(mean, la(case.new)[0], 0.01)
    assert_close(variance, la(case.new, diagonal_output=True)[1], 0.1)


def test_draws_follow_the_generator_and_give_probabilities():
    case = problem("classification")
    la = fitted(case)
    first, again = (la.predictive_samples(case.new, generator=torch.Generator().manual_seed(1)) for _ in range(2))
    assert first.equal(again)
    assert not first.equal(la.predictive_samples(case.new))
    assert_close(first, la.functional_samples(case.new, generator=torch.Generator().manual_seed(1)).softmax(-1))
    many = la.predictive_samples(case.new, n_samples=20_000).mean(0)
    assert_close(la(case.new, link_approx="mc", n_samples=20_000), many, 0.02)


@pytest.mark.parametrize(("weights", "structure"), [cell for cell in CELLS if cell[1] != "sampled"])
def test_backprop_gives_the_derivatives_of_moments_and_draws(weights, structure):
    case = problem()
    la = fitted(case, weights, structure, enable_backprop=True)

    def drawn(x, **options):
        return la.functional_samples(x, n_samples=2, generator=torch.Generator().manual_seed(0), **options)

    x = case.new[:2].clone().requires_grad_()
    assert torch.autograd.gradcheck(la, (x,), fast_mode=True)
    assert torch.autograd.gradcheck(lambda x: la(x, joint=True), (x,), fast_mode=True)
    assert torch.autograd.gradcheck(lambda x: (drawn(x), drawn(x, pred_type="nn")), (x,), fast_mode=True)
    assert_close(la(x, joint=True)[1], fitted(case, weights, structure)(x, joint=True)[1], 1e-6)
    assert not fitted(case, weights, structure)(x)[1].requires_grad


def test_a_reward_model_learns_from_pairs_and_scores_items():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)).double()
    pairs, preferred = torch.randn(12, 2, 3).double(), torch.randint(2, (12,))
    la = FullLaplace(model, "reward_modeling")
    la.fit((pairs, preferred))
    (first, of_first), (second, of_second) = jacobian(model, pairs[:, 0]), jacobian(model, pairs[:, 1])
    chance, difference = (first - second).sigmoid(), (of_first - of_second)[:, 0]
    covariance = (difference.T @ (chance * (1 - chance) * difference) + torch.eye(21)).inverse()
    assert_close(la(pairs[:, 0])[1], of_first @ covariance @ of_first.mT)
    assert la(pairs, fitting=True).shape == (12, 2)


def test_the_masks_choose_their_weights():
    case = problem()
    weights = nn.utils.parameters_to_vector(case.model.parameters())
    variances = 1 / (curvature(case).diag() + 1)
    diagonal = Laplace(case.model, "regression", "all", "diag")
    for mask, wanted in [
        (utils.LargestMagnitudeSubnetMask(case.model, 5), weights.abs().topk(5).indices),
        (utils.LargestVarianceDiagLaplaceSubnetMask(case.model, 5, diagonal), variances.topk(5).indices),
        (utils.ParamNameSubnetMask(case.model, ["0.bias"]), torch.arange(12, 16)),
        (utils.ModuleNameSubnetMask(case.model, ["0"]), torch.arange(16)),
        (utils.LastLayerSubnetMask(case.model), torch.arange(16, 31)),
    ]:
        assert mask.select(case.loader).equal(wanted.sort().values)
        assert mask.n_params_subnet == len(mask.indices)
    assert len(utils.RandomSubnetMask(case.model, 9).select().unique()) == 9


def test_subnetwork_indices_count_frozen_weights_too():
    case = problem()
    indices = torch.tensor([29, 17])
    wanted = curvature(case)[indices][:, indices] + torch.eye(2)
    case.model[0].requires_grad_(False)
    la = Laplace(case.model, "regression", "subnetwork", "full", subnetwork_indices=indices)
    la.fit(case.loader)
    assert_close(la.posterior_precision, wanted)


def test_training_by_the_evidence_finds_the_noise():
    torch.manual_seed(0)
    x = torch.randn(200, 2)
    y = x[:, :1] - x[:, 1:] + 0.3 * torch.randn(200, 1)
    la, model, evidences, losses = marglik_training(
        nn.Linear(2, 1), [(x, y)], "regression", n_epochs=60, optimizer_kwargs={"lr": 0.1}, marglik_frequency=5
    )
    assert la.sigma_noise.item() == pytest.approx(0.3, abs=0.04)
    assert (len(evidences), len(losses), len(la.prior_precision)) == (120, 60, 2)
    assert -la.log_marginal_likelihood().item() == pytest.approx(min(evidences[9::10]), rel=1e-5)
    assert la.model is model


def test_named_fields_held_out_tuning_and_the_report():
    case = problem(rows=60)
    la = KronLLLaplace(case.model, "regression", sigma_noise=0.1)
    la.fit(case.loader)
    before = la.evaluate(case.loader).laplace["nll"]
    la.tune(case.loader)
    result = la.evaluate(case.loader, ood=case.new * 10)
    prediction = la.predict(case.x)
    assert_close(prediction.total_variance, prediction.variance + la.sigma_noise**2)
    nll = nn.functional.gaussian_nll_loss(prediction.mean, case.y, prediction.total_variance, full=True)
    assert result.laplace["nll"] / 3 == pytest.approx(nll.item())
    assert result.laplace["nll"] < before
    assert "auroc" in result.network
    assert la.summary()["tuned_by"] == "validation"
    assert "<svg" in result.report
    assert result._repr_html_().count("<") == 2
