import numpy as np

from edge.runs import Run
from edge.simulation.load import make_piecewise_load
from edge.simulation.recording import simulate_run


def test_a_run_is_marked_simulated_and_labelled_with_its_load(tmp_path):
    load = make_piecewise_load([(0, 60), (5, 160)])
    simulate_run(tmp_path / "a.run", load, 0)
    with Run(tmp_path / "a.run") as run:
        assert run.info.origin == "simulated" and len(run) > 20
        np.testing.assert_allclose(run.reference(), load.get_flux_at(run.columns("time_s")[0]), atol=1.5)
