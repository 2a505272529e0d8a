import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


def test_the_reference_page_follows_the_declarations():
    script = runpy.run_path(str(ROOT / "scripts" / "write_reference.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"]()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_examples_run(
    page, tmp_path, folder, field, dataset, monkeypatch, cli
):
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target
    monkeypatch.chdir(tmp_path)
    folder.rename("smears")
    shutil.copytree(dataset, "labelled")
    Image.fromarray(field.rgb).save("field.png", compress_level=1)
    exec("\n".join(blocks(page, "python")), {})
    for line in "".join(blocks(page, "sh")).splitlines():
        if re.match("napari-sputum (analyze|train|evaluate) ", line) and "--scheduler" not in line:
            status, printed = cli(*shlex.split(line, comments=True)[1:])
            assert status == 0, printed
