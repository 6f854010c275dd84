"""`theory` draws the paper's examples."""

import math

from pytest import approx


def test_theory_command_reproduces_theorem_4(cli, tmp_path):
    result = cli("theory --episodes 25 --workers 1 --out theory --json").json
    gaps = {round(math.log10(point["epsilon"])): point["clean_gap"] for point in result["points"]}
    expected = {0: 9, -1: 6.7439076723, -2: 2.7084675207, -3: 0.6867354007, -6: 0.0050725633}
    assert {power: gaps[power] for power in expected} == approx(expected, abs=1e-9)
    assert math.log10(gaps[-1] / gaps[-2]) == approx(0.3962, abs=1e-4)
    assert result["clean_slope"] == approx(0.7530, abs=1e-4)
    assert result["noisy_slope"] == approx(1, abs=0.01)
    assert result["noisy_expert"]["mean"] == approx(-4.84, abs=3 * 1.11 / 5)  # three standard errors
    for point in result["points"]:
        assert point["clean_gap"] <= point["theorem7"]
        assert point["noisy_gap"]["mean"] <= point["exact_tv"] <= point["theorem8"]
    drawn = {path.stem for path in (tmp_path / "theory/figures").glob("*.pdf")}
    assert drawn == {"figure-1", "figure-1-2", "figure-1-3", "figure-2", "figure-2-2", "gap-against-epsilon"}
