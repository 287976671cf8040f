"""Reports as Markdown for a pull request and as JUnit XML for CI. Names from a model stay inert text in both."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from xml.etree import ElementTree

from nnrun.support import tabulation
from nnrun.support.report import Report
from nnrun.support.verdicts import LayerVerdict
from nnrun.text import inert

# Words and punctuation that no renderer turns into markup, a link, a mention or an emoji.
_PLAIN = re.compile(r"(?:[A-Za-z0-9 ,;()'-]|(?<=[A-Z0-9])_(?=[A-Z0-9])|[.:](?= |$)|(?<=\d)\.(?=\d))*")
_LEAVES_A_CODE_SPAN = {ord(character): f"\\x{ord(character):02x}" for character in "`|<>"}
_OUTCOMES = {"no": "failure", "unknown": "skipped"}


def _markdown_text(text: str) -> str:
    # Backslashes would not do: GitHub finds links and mentions in escaped text, but not in code.
    return text if _PLAIN.fullmatch(text) else f"`{inert(text).translate(_LEAVES_A_CODE_SPAN)}`"


def _markdown_table(report: Report) -> Iterator[str]:
    """Without the columns that are empty throughout."""
    rows = tabulation.rows(report)
    columns = [
        (title, "---", *map(_markdown_text, cells))
        for title, *cells in zip(tabulation.header(report), *rows, strict=True)
        if any(cells)
    ]
    return (f"| {' | '.join(cells)} |" for cells in zip(*columns, strict=True))


def _markdown_blocks(report: Report) -> Iterator[str]:
    yield f"### {_markdown_text(report.model)}"
    yield f"**nnrun**: {tabulation.conclusion(report)}"
    for name, target in report.targets.items():
        yield f"**{name}**: {target.summary}"
        yield "\n".join(f"- {_markdown_text(line)}" for line in tabulation.findings(report, name))
    yield "\n".join(_markdown_table(report))
    yield " ".join(tabulation.notes(report))


def markdown(reports: Iterable[Report], unreadable: Mapping[str, str]) -> str:
    """`unreadable` has the error for each file that gave no report."""
    blocks = [block for report in reports for block in _markdown_blocks(report) if block]
    blocks += [f"### {_markdown_text(path)}\n\n{_markdown_text(error)}" for path, error in unreadable.items()]
    return "\n\n".join(blocks)


def _element(parent: ElementTree.Element, tag: str, **attributes: str) -> ElementTree.Element:
    # XML has no way to write most control characters.
    return ElementTree.SubElement(parent, tag, {key: inert(value) for key, value in attributes.items()})


def _add_suite(root: ElementTree.Element, report: Report, runner: str, verdicts: Sequence[LayerVerdict]) -> None:
    name = f"{report.model} on {runner}"
    suite = _element(root, "testsuite", name=name)
    for (place, layer), found in zip(tabulation.placed(report), verdicts, strict=True):
        case = _element(suite, "testcase", classname=name, name=f"{place} {layer.op}")
        if found.verdict in _OUTCOMES:
            outcome = _element(case, _OUTCOMES[found.verdict], message=found.reason or "")
            outcome.text = found.remedy and f"Remedy: {found.remedy}."


def junit(reports: Iterable[Report], unreadable: Mapping[str, str], targets_only: bool = False) -> str:
    """A suite for each model on nnrun and on each target, with a case for each layer."""
    root = ElementTree.Element("testsuites", name="nnrun validate")
    for report in reports:
        own = [LayerVerdict("yes" if layer.supported else "no", layer.reason) for layer in report.layers]
        if not targets_only:
            _add_suite(root, report, "nnrun", own)
        if not targets_only and not report.supported and all(layer.supported for layer in report.layers):
            case = _element(root[-1], "testcase", classname=report.model, name="the model as a whole")
            _element(case, "failure", message=" ".join(report.notes))
        for name in report.targets:
            _add_suite(root, report, name, [layer.targets[name] for layer in report.layers])
    for path, error in unreadable.items():
        case = _element(_element(root, "testsuite", name=path), "testcase", classname=path, name="read the file")
        _element(case, "error", message=error)
    return _finished(root)


def checks_as_junit(command: str, model: str, checks: Iterable[tuple[str, bool, str]]) -> str:
    """Each check is a name, whether it passed, and a message."""
    root = ElementTree.Element("testsuites", name=command)
    suite = _element(root, "testsuite", name=model)
    for name, passed, message in checks:
        case = _element(suite, "testcase", classname=model, name=name)
        if passed:
            _element(case, "system-out").text = inert(message)
        else:
            _element(case, "failure", message=message)
    return _finished(root)


def _finished(root: ElementTree.Element) -> str:
    for group in (root, *root):
        for total, tag in {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}.items():
            group.set(total, str(len(group.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return ElementTree.tostring(root, "us-ascii", xml_declaration=True).decode()
