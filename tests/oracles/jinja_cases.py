"""Writes tests/data/jinja/expected.json: what Jinja2 gives, set up as transformers sets it up."""

import json
from pathlib import Path

from transformers.utils.chat_template_utils import _compile_jinja_template

DATA = Path(__file__).resolve().parent.parent / "data" / "jinja"
CONTROLS = str.maketrans("␤␍␉", "\n\r\t")


def main() -> None:
    variables = json.loads((DATA / "variables.json").read_text(encoding="utf-8"))
    cases = []
    for line in (DATA / "templates.txt").read_text(encoding="utf-8").split("\n"):
        if not line or line.startswith("//"):
            continue
        case = {"template": line.translate(CONTROLS)}
        try:
            case["output"] = _compile_jinja_template(case["template"]).render(variables)
        except Exception as error:  # A template can raise nearly any of Python's errors.
            case["error"] = type(error).__name__
        cases.append(json.dumps(case, ensure_ascii=False))
    (DATA / "expected.json").write_text("[\n" + ",\n".join(cases) + "\n]\n", encoding="utf-8")


if __name__ == "__main__":
    main()
