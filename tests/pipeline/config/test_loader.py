import re
import shutil

import pytest

from followspot import Box, InputError, Start
from followspot.pipeline.config.document import YamlDocument
from followspot.pipeline.config.loader import load_pipeline, validate_pipeline
from tests.helpers.commands import assert_rejected
from tests.helpers.documents import ALIAS_BOMB, read_code_blocks

VALID_PIPELINE = """\
sources:
  - name: gate
    uri: clip.mp4
    targets:
      - {name: van, box: [20, 206, 84, 44], frame: 0}
tracker:
  type: longterm
  threads: 1
sinks:
  - {type: csv, path: "out/{source}.csv"}
"""


@pytest.fixture
def load_text(tmp_path, clip):
    shutil.copy(clip, tmp_path)

    def load_text(text, encoding="utf-8"):
        (tmp_path / "p.yaml").write_bytes(text.encode(encoding))
        return load_pipeline(tmp_path / "p.yaml")

    return load_text


def test_paths_are_relative_to_the_file(load_text, tmp_path):
    task = load_text(VALID_PIPELINE).tasks["gate"]
    assert (*task.source.files, task.outputs[0].path) == (
        tmp_path / "clip.mp4",
        tmp_path / "out/gate.csv",
    )
    assert task.starts == (Start("van", Box(20, 206, 84, 44), 0),)


def test_a_file_of_a_directory_has_the_time_zone_and_operators_of_its_entry():
    sources = [
        {"name": "yard", "uri": "a"},
        {"name": "gate", "uri": "b", "start_time": "2027-01-31T08:00+05:30"},
    ]
    operators = [{"type": "motion", "sources": ["yard"]}, {"type": "motion"}]
    spec = validate_pipeline({"sources": sources, "operators": operators})

    assert spec.get_source_entry("gate/1.mp4").get_time_zone() == "+05:30"
    assert list(spec.select_operators("gate/1.mp4")) == [1]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_reads_windows_encodings(load_text, encoding):
    plan = load_text(VALID_PIPELINE.replace("van", "café").replace("\n", "\r\n"), encoding)
    assert plan.tasks["gate"].starts[0].target == "café"


@pytest.mark.parametrize("name", ["007", "no", "1.50", "12:30"])
def test_names_stay_text(load_text, name):
    assert load_text(VALID_PIPELINE.replace("van", name)).tasks["gate"].starts[0].target == name


@pytest.mark.parametrize("name", ["cafe\u0301", "मुख्य गेट", "ประตู", "旱辜巢梨"])
def test_a_source_may_be_named_in_any_script(load_text, name):
    assert list(load_text(VALID_PIPELINE.replace("gate", name)).tasks) == [name]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("longterm", "best", "p.yaml:7: tracker.type: .*'best'; allowed: adnet, longterm, md"),
        ("threads: 1", "threads: 0", "p.yaml:8: tracker.threads: .* 0; allowed: 1 to"),
        ("threads: 1", "threads: two", "p.yaml:8: tracker.threads: got 'two'; allowed: .*integer"),
        ("threads", "thread", "p.yaml:8: .*unknown key 'thread'; allowed: type, device, threads"),
        ("uri", "url", "p.yaml:3: .*unknown key 'url'; allowed: name, uri"),
        ("type: csv", "type: xls", "p.yaml:10: .*got 'xls'; allowed: .*'csv'"),
        (", 44]", "]", r"p.yaml:5: .*box: got \[20, 206, 84\]; allowed: four numbers"),
        ("[20,", "[900,", "p.yaml:5: .*900,206,84,44 lies outside the 640x360"),
        ("frame: 0", "frame: 99", "p.yaml:5: .*frame 99, past the end"),
        ("clip.mp4", "none.mp4", "p.yaml:3: .*none.mp4: no such file"),
        ("    uri: clip.mp4\n", "", "p.yaml:2: .*uri: this key is required"),
        ("name: gate", "name: ../gate", "p.yaml:2: .*got '../gate'; allowed: up to 100 letters"),
        ("threads: 1", "type: siamfc", "p.yaml:8: tracker.type: this key is repeated"),
        ("out/{source}.csv", "clip.mp4", "p.yaml:10: .*would overwrite an input"),
        ("out/{source}.csv", "p.yaml", "p.yaml:10: .*would overwrite an input"),
        ("  threads", "\tthreads", "p.yaml:8: is not valid YAML"),
        (VALID_PIPELINE, "", "p.yaml: is empty"),
        (
            VALID_PIPELINE,
            "words",
            "p.yaml:1: got 'words'; allowed: a mapping with the keys name, sources",
        ),
        (VALID_PIPELINE, "a: " + "[" * 2000, "nested over"),
        (VALID_PIPELINE, "a: &a [*a]", "nested over"),
        (VALID_PIPELINE, "#" * 2**22, "over the limit of 2 MiB"),
    ],
    ids=lambda value: value[:20],
)
def test_an_error_names_the_line_the_value_and_what_is_allowed(load_text, old, new, message):
    with pytest.raises(InputError, match=message):
        load_text(VALID_PIPELINE.replace(old, new))


def test_aliases_work_but_their_expansion_is_limited(load_text):
    second = "  - {<<: *first, name: yard}\ntracker:"
    two_sources = VALID_PIPELINE.replace("- name: gate", "- &first\n    name: gate").replace(
        "tracker:", second
    )
    assert list(load_text(two_sources).tasks) == ["gate", "yard"]
    with pytest.raises(InputError, match=r"must contain \{source\}"):
        load_text(two_sources.replace("{source}", "all"))
    with pytest.raises(InputError, match="two sources are named 'gate'"):
        load_text(two_sources.replace("yard", "gate"))
    with pytest.raises(InputError, match="aliases expanded"):
        load_text(ALIAS_BOMB)


def test_the_command_rejects_with_one_line(tmp_path):
    (tmp_path / "p.yaml").write_text(VALID_PIPELINE.replace("sinks", "sink"))
    assert "p.yaml:9: sink: unknown key" in assert_rejected("run", tmp_path / "p.yaml")


def test_the_manuals_example_loads(load_text, tmp_path):
    (tmp_path / "yard.csv").write_text("frame,target,x,y,w,h\n0,a,1,1,9,9\n")
    example = re.sub(r"footage/\w+", "clip", read_code_blocks("docs/pipelines.md", "yaml")[0])
    assert list(load_text(example).tasks) == ["gate", "yard"]


@pytest.mark.parametrize("name", ["cameras", "operators", "pipelines", "sinks", "training"])
def test_the_manuals_other_examples_fit_the_schema(name):
    examples = read_code_blocks(f"docs/{name}.md", "yaml")
    assert examples
    for example in examples:
        assert validate_pipeline(
            YamlDocument(VALID_PIPELINE, name).data | YamlDocument(example, name).data
        ).sinks
