"""What all figures have in common."""

import itertools

from matplotlib.backends.backend_agg import FigureCanvasAgg

from bcnoise.reporting.charts import encode, house_style, panel


def test_numbers_on_an_axis_do_not_run_into_each_other_and_zero_stays():
    with house_style():
        axes = panel("noise", "score")
        axes.plot([-0.01, 0, 0.02, 0.05, 0.5, 1], range(6))
        axes.set_xticks([-0.01, 0, 0.02, 0.05, 0.5, 1])
        encode(axes.figure, "svg")
        FigureCanvasAgg(axes.figure).draw()
        boxes = [label.get_window_extent() for label in axes.get_xticklabels()]
    assert axes.get_xticks().tolist() == [0, 0.5, 1]
    assert all(left.x1 < right.x0 for left, right in itertools.pairwise(boxes))
