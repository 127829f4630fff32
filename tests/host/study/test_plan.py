from host.study.plan import plan_experiments


def test_plan_contains_each_experiment_once():
    experiments = plan_experiments(window=25, hydrophone=True)
    assert len(set(experiments)) == len(experiments) == 4 * 5 * 2 + 5 + 7 + 1 + 3


def test_spectrum_lstm_sweeps_the_published_window_lengths():
    windows = [
        experiment.window
        for experiment in plan_experiments(window=25, hydrophone=True)
        if (experiment.sensor, experiment.input, experiment.model) == ("AE", "spectrum", "lstm")
    ]
    assert windows == [1, 3, 5, 10, 15, 20, 25]


def test_sweep_ends_at_the_requested_window():
    assert {experiment.window for experiment in plan_experiments(window=7, hydrophone=False)} == {1, 3, 5, 7}
