"""The report and a fault as a cell's result, in a real Jupyter kernel."""

import re

import nbclient
import nbformat

MODEL = """\
import numpy as np
import adsil

def settle(x, steps):
    total = 0.0
    for k in range(steps):
        gaps = x - k
        roots = np.sqrt(gaps * gaps)
        total += np.sum(roots)
    return total

x = np.array([0.5, 1.5, 2.5, 3.5, 4.5, 2.0])
"""


def test_the_page_and_the_fault_show_themselves():
    cells = MODEL, "adsil.report(settle)(x, 5)", "adsil.explain(settle)(x, 5)"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(c) for c in cells])
    nbclient.execute(notebook, timeout=120)
    page, fault = (cell.outputs[-1].data for cell in notebook.cells[1:])

    text = re.sub("<.*?>", "", page["text/html"])
    assert "roots = np.sqrt(gaps * gaps)" in text
    assert "at the fault, in iteration 2" in text
    assert re.search(r"gaps = \[-1.5, -0.5, 0.5, …] \(6\) ∂ .* with nan at \[5] at the fault", text)
    assert ":8:17: error: sqrt has an infinite slope at 0" in fault["text/plain"]
