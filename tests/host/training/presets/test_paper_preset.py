from host.training.presets.paper_preset import build_paper_network


def test_network_has_the_published_parameter_count():
    assert build_paper_network(input_count=3584, window=1).count_params() == 69_373_201
