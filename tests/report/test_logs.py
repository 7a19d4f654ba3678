import sliceloop as sl


def test_a_cell_without_slicing_is_not_called_mmtc(cli, tmp_path):
    scenario = sl.Scenario(seconds=1, cells=[{"users": (0, 0, 2)}])
    for policy, name in (("none", "whole cell"), ("expert", "mmtc")):  # where UEs start
        run = sl.run(scenario, policy)
        assert cli("kpi", "info", run.path, "--json").json["by_slice"][0]["slice"] == name
        assert cli("kpi", "plot", run.path, "-o", page := tmp_path / f"{policy}.html").code == 0
        assert f"<td>{name}</td>" in page.read_text()
