"""Tables and pictures of nodes with no input, several outputs, no axes or no values."""

from xml.etree import ElementTree

import convspec
from convspec.render.table import graph_data, tables
from tests.support.built_networks import Built, unusual_operators

NETWORK = Built(unusual_operators)


def test_tables():
    shapes, costs = tables(NETWORK.graph)
    assert [row[2] for row in shapes.rows[1:-1]] == ["[1, 4, H]", "[1, 4, H]", "[] []", "[1, 0, H]"]
    assert [row[-1] for row in costs.rows[:-1]] == ["16*H B", "16*H B", "8 B", "0 B"]
    assert graph_data(NETWORK.graph)["layers"][2]["pieces"] == [[], []]


def test_pictures():
    chart = convspec.draw(NETWORK, format="mermaid")
    assert 'n1["zeros"]' in chart and "| n1\n" not in chart
    assert '"largest.0 []<br>largest.1 []"' in chart
    texts = set(ElementTree.fromstring(convspec.draw(NETWORK)).itertext())
    assert {"zeros", "largest", "from nothing [1, 0, H]"} <= texts
