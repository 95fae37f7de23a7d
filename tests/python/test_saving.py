"""Archives, and Python's own ways to copy and store an object."""

import copy
import io
import os
import pickle
import subprocess
import sys

import pytest
import torch
from dense import CELLS, assert_close, options_for, problem
from laplace_cpp import InputError, Laplace, SaveError, StateError, load
from safetensors.torch import load_file, save_file
from test_live_modules import ByMapping, Unusual, tokens
from torch import nn


def through_torch_save(value, **options):
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return torch.load(file, map_location="cpu", **options)


@pytest.mark.parametrize(("weights", "structure"), CELLS)
def test_every_copy_predicts_as_the_original(weights, structure, tmp_path):
    case = problem()

    def new_posterior(**options):
        return Laplace(case.model, "regression", weights, structure, **options_for(weights, structure), **options)

    la = new_posterior(prior_precision=0.3, sigma_noise=0.5)
    assert copy.deepcopy(la).n_data == 0
    la.fit(case.loader)
    la.save(tmp_path / "net.laplace")
    restored = new_posterior()
    restored.load_state_dict(through_torch_save(la.state_dict(), weights_only=True))
    loaded = load(tmp_path / "net.laplace", device="cpu")
    copies = [restored, loaded, copy.deepcopy(la), pickle.loads(pickle.dumps(la))]
    copies += [through_torch_save(whole, weights_only=False) for whole in (la, loaded, copies[2])]
    for other in copies:
        assert_close(other(case.new)[1], la(case.new)[1], 1e-9)
        assert_close(other.log_marginal_likelihood(), la.log_marginal_likelihood(), 1e-9)
        assert (other.prior_precision.tolist(), other.sigma_noise.item(), other.n_data) == ([0.3], 0.5, 20)
    assert copies[2].model is not la.model


def test_a_loaded_posterior_takes_more_rows(tmp_path):
    case = problem()
    part, whole = (Laplace(case.model, "regression", "all", "diag", prior_precision=3, sigma_noise=2) for _ in range(2))
    part.fit((case.x[:8], case.y[:8]))
    whole.fit(case.loader)
    part.save(tmp_path / "net.laplace")
    loaded = load(tmp_path / "net.laplace")
    loaded.update((case.x[8:], case.y[8:]))
    assert_close(loaded(case.new)[1], whole(case.new)[1])


def test_a_copy_keeps_held_out_tuning(tmp_path):
    case = problem("classification")
    la = Laplace(case.model, "classification")
    la.fit(case.loader)
    la.tune(case.loader)
    assert la.summary()["exponent"] != 1
    la.save(tmp_path / "net.laplace")
    for other in (copy.deepcopy(la), load(tmp_path / "net.laplace")):
        assert_close(other(case.new), la(case.new), 1e-9)


def test_the_program_predicts_from_an_archive_at_another_length(tmp_path):
    torch.manual_seed(0)
    la = Laplace(ByMapping(), "classification", "all")
    la.fit([tokens(10, 5) | {"labels": torch.randint(2, (10,))}])
    la.save(tmp_path / "net.laplace")
    save_file(new := tokens(3, 8), tmp_path / "new.safetensors")
    for command in ("verify net.laplace", "predict net.laplace --data new.safetensors -o out.safetensors"):
        subprocess.run([os.environ["LAPLACE_PROGRAM"], *command.split()], cwd=tmp_path, check=True)
    assert_close(load_file(tmp_path / "out.safetensors")["probs"], la(new), 1e-5)


def test_an_archive_loads_where_the_models_code_is_unknown(tmp_path):
    case = problem()
    la = Laplace(Unusual("forward hook").double(), "regression", "all")
    la.fit(case.loader)
    la.save(tmp_path / "net.laplace")
    torch.save((case.new, la(case.new)[1]), tmp_path / "wanted.pt")
    code = (
        "import laplace_cpp, torch; x, wanted = torch.load('wanted.pt');"
        "torch.testing.assert_close(laplace_cpp.load('net.laplace')(x)[1], wanted)"
    )
    subprocess.run([sys.executable, "-B", "-c", code], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("kind", "words"),
    [("branch", r"test_live_modules.py, line \d+.*row\[0\] > 0"), ("custom function", "line .*ScaledByDouble")],
)
def test_a_failed_save_names_the_line_and_the_posterior_is_not_lost(kind, words, tmp_path):
    case = problem()
    model = Unusual(kind).double()
    la = Laplace(model, "regression", "all", "diag")
    la.fit(case.loader)
    with pytest.raises(SaveError, match=f"{words}.*save_posterior"):
        la.save(tmp_path / "net.laplace")
    assert not list(tmp_path.iterdir())
    la.save_posterior(tmp_path / "posterior.laplace")
    restored = Laplace(model, "regression", "all", "diag")
    restored.load_posterior(tmp_path / "posterior.laplace")
    assert restored(case.new)[1].equal(la(case.new)[1])


def test_an_export_that_computes_something_else_is_refused(tmp_path):
    class TwoFaced(nn.Linear):
        def forward(self, x):
            return super().forward(x) * (2 if torch.compiler.is_exporting() else 1)

    case = problem()
    la = Laplace(TwoFaced(3, 3).double(), "regression")
    la.fit(case.loader)
    with pytest.raises(SaveError, match="output differs"):
        la.save(tmp_path / "net.laplace")


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_a_scripted_module_is_saved(tmp_path):
    case = problem()
    la = Laplace(torch.jit.script(case.model), "regression", "all")
    la.fit(case.loader)
    la.save(tmp_path / "net.laplace")
    assert_close(load(tmp_path / "net.laplace")(case.new)[1], la(case.new)[1])


def test_an_example_chooses_the_sizes_that_the_export_fixes(tmp_path):
    class Steps(nn.Linear):
        def forward(self, x):
            return sum(nn.Linear.forward(self, step) for step in x.unbind(1))

    torch.manual_seed(0)
    la, longer = Laplace(Steps(3, 2), "regression", "all"), torch.randn(4, 6, 3)
    la.fit((torch.randn(5, 2, 3), torch.randn(5, 2)))
    la.save(tmp_path / "net.laplace", example=longer)
    assert_close(load(tmp_path / "net.laplace")(longer)[1], la(longer)[1], 1e-5)


def test_a_state_dict_of_other_weights_is_refused():
    case = problem()
    for weights, structure, key, first, second in [
        ("subnetwork", "full", "subnetwork_indices", [5, 1], [0, 2]),
        ("last_layer", "kron", "last_layer_name", "3", "0"),
    ]:
        la, other = (Laplace(case.model, "regression", weights, structure, **{key: own}) for own in (first, second))
        la.fit(case.loader)
        with pytest.raises(InputError, match="other weights"):
            other.load_state_dict(la.state_dict())


def test_a_state_dict_of_another_posterior_is_refused():
    case = problem()
    la = Laplace(case.model, "regression", "all", "diag")
    la.fit(case.loader)
    with pytest.raises(InputError, match="structure 'diag', not 'kron'"):
        Laplace(case.model, "regression", "all").load_state_dict(la.state_dict())
    with pytest.raises(StateError, match="have changed"):
        Laplace(
            problem().model.apply(lambda m: getattr(m, "reset_parameters", list)()), "regression", "all", "diag"
        ).load_state_dict(la.state_dict())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize(("weights", "structure"), CELLS)
def test_the_device_follows_the_parameters(weights, structure, tmp_path):
    case = problem()
    la = Laplace(case.model.cuda(), "regression", weights, structure, **options_for(weights, structure))
    la.fit(case.loader)
    on_gpu = la(case.new)[1]
    assert on_gpu.is_cuda
    la.save(tmp_path / "net.laplace")
    others = [load(tmp_path / "net.laplace"), through_torch_save(la, weights_only=False)]
    case.model.cpu()
    for other in [*others, la]:
        assert_close(other(case.new)[1], on_gpu.cpu())
