"""A result in words, and its view in Jupyter."""

from html import escape
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .result import Result

METHOD_NAMES = {"pca": "PCA", "kendall": "Kendall PCA", "quantile": "Composite quantile PCA"}
MOST_ROWS = 10
LONGEST_VALUE = 200
_DESCRIBED = ("variables", "cell_arrays", "left_out", "n_samples", "n_cells", "converged")
_LEFT = 'style="text-align:left"'


def method_name(result: "Result") -> str:
    notes = ["sparse"] * result.is_sparse + ["not converged"] * (not result.converged)
    if rotation := result.parameters.get("rotation"):
        notes.insert(0, "varimax" if rotation["power"] == 1 else "promax")
    return ", ".join([METHOD_NAMES[result.method], *notes])


def heading(result: "Result") -> str:
    """The method and what it was applied to."""
    variables = result.parameters["variables"].values()
    names = ", ".join(filter(None, (v["attrs"].get("long_name") or v["name"] for v in variables)))
    return f"{method_name(result)}: {names}" if names else method_name(result)


def render(result: "Result") -> str:
    """The sizes, a table of the modes and, folded away, how the result was made."""
    parameters = result.parameters
    sizes = f"{parameters['n_samples']:,} samples of {parameters['n_cells']:,} cells"
    left_out = [f"{n:,} {why.replace('_', ' ')}" for why, n in parameters["left_out"].items() if n]
    if left_out:
        sizes += f"; left out: {', '.join(left_out)}"
    variables = [(v["name"], v["attrs"].get("units", "")) for v in parameters["variables"].values()]
    settings = [(name, value) for name, value in parameters.items() if name not in _DESCRIBED]
    details = "".join(
        f"<tr><th {_LEFT}>{_text(name or 'field')}</th><td {_LEFT}>{_text(value)}</td></tr>"
        for name, value in variables + settings
    )
    # These classes stop MathJax from typesetting the text between two dollar signs.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<strong>{_text(heading(result))}</strong><br>{sizes}{_mode_table(result)}"
        f"<details><summary>Units and settings</summary><table>{details}</table></details></div>"
    )


def _mode_table(result: "Result") -> str:
    shares, eigenvalues = result.variance_fraction.values, result.eigenvalues.values
    rows = [
        f"<tr><td>{index + 1}</td><td>{eigenvalues[index]:.4g}</td><td>{share:.1%}</td>"
        f"<td>{shares[: index + 1].sum():.1%}</td><td>"
        f'<div style="width:{100 * share / (shares.max() or 1):.0f}px;height:0.7em;'
        'background:#4393c3"></div></td></tr>'
        for index, share in enumerate(shares[:MOST_ROWS])
    ]
    if len(shares) > MOST_ROWS:
        rows.append(f'<tr><td colspan="5" {_LEFT}>and {len(shares) - MOST_ROWS} more</td></tr>')
    head = "".join(f"<th>{name}</th>" for name in ("mode", "eigenvalue", "variance", "total", ""))
    return f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(rows)}</tbody></table>"


def _text(value: Any) -> str:
    text = str(value)
    return escape(text if len(text) <= LONGEST_VALUE else f"{text[:LONGEST_VALUE]}…")
