"""From a script's text to the files of a repository that are fetched for it."""

import pytest

from bisectrix.hub.selection import needed_files, wanted_repositories
from bisectrix.inputs.options import parse_request
from bisectrix.inputs.script.read import read_script
from bisectrix.judge.setup_failures import setup_failure
from bisectrix.model.errors import BadInput
from bisectrix.propose import extract

IMPORTS = """import timm, torch
from transformers import *
from transformers import pipeline, BertModel
from datasets import load_dataset
from huggingface_hub import hf_hub_download, snapshot_download
from sentence_transformers import SentenceTransformer
"""
SMALL = "config.json tokenizer.json tokenizer_config.json"
MODEL = (
    f"{SMALL} README.md model.safetensors model.fp16.safetensors pytorch_model-00001-of-00002.bin "
    "pytorch_model.bin.index.json tf_model.h5 onnx/config.json onnx/model.onnx training_args.bin "
    "checkpoint-5/model.safetensors"
)
PICKLED = "pytorch_model-00001-of-00002.bin pytorch_model.bin.index.json"


def wanted(code, **options):
    request, traits = read_script(parse_request({"script": IMPORTS + code, **options}))
    return wanted_repositories(request.hub, traits.hub)


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("AutoModel.from_pretrained('gpt2')", "gpt2"),
        ("AutoModel.from_pretrained(pretrained_model_name_or_path='a/b', revision='v2')", "a/b@v2"),
        ("m = 'a/b'\nm = AutoModel.from_pretrained(m)", "a/b"),
        ("n = 'x'\nn = 'a/b'\nBertModel.from_pretrained(n)\nn = 'y'", "a/b"),
        ("for s in ['s', 'l']:\n    AutoModel.from_pretrained(f'a/b-{s}')", "a/b-s a/b-l"),
        ("def f(n='a/b'):\n    AutoModel.from_pretrained(n)\nf('a/c')", "a/b a/c"),
        (
            "p.add_argument('--my-model', default='a/b')\nAutoModel.from_pretrained(a.my_model)",
            "a/b",
        ),
        ("pipeline('fill-mask', model='a/b', tokenizer='a/c')", "a/b a/c"),
        ("pipeline('fill-mask')", ""),
        ("load_dataset('a/b', split='train')", "datasets/a/b"),
        ("load_dataset('csv', data_files='x.csv')", ""),
        ("timm.create_model('resnet18.a1_in1k', pretrained=True)", "timm/resnet18.a1_in1k"),
        ("timm.create_model('resnet18.a1_in1k')", ""),
        ("timm.create_model('hf_hub:a/b@v2', True)", "a/b@v2"),
        ("hf_hub_download('a/b', 'x.csv', repo_type='dataset')", "datasets/a/b"),
        ("SentenceTransformer('all-MiniLM-L6-v2')", "sentence-transformers/all-MiniLM-L6-v2"),
        ("PeftModel.from_pretrained(base, 'a/lora')", "a/lora"),
        ("m.save_pretrained('out')\nAutoModel.from_pretrained('out')", ""),
        ("TrainingArguments('out')\nAutoModel.from_pretrained('out/checkpoint-5')", ""),
        ("AutoModel.from_pretrained('./a')\nAutoModel.from_pretrained('/a/b')", ""),
        ("AutoModel.from_pretrained('a/../b')", ""),
        ("EfficientNet.from_pretrained('efficientnet-b0')", ""),
        ("a = b + b\nb = a + a\nAutoModel.from_pretrained(a)", ""),
    ],
)
def test_the_names_in_a_script(code, names):
    found = [f"{one.name}@{one.revision}".removesuffix("@main") for one in wanted(code)]
    assert sorted(found) == sorted(names.split())


def test_a_folder_that_comes_with_the_script_is_not_fetched():
    assert not wanted("AutoModel.from_pretrained('mine')", files={"mine/config.json": "{}"})


@pytest.mark.parametrize(
    ("code", "hub", "files"),
    [
        ("AutoConfig.from_pretrained('a/b')", [], "config.json tokenizer_config.json"),
        ("AutoTokenizer.from_pretrained('a/b')", [], SMALL),
        ("AutoModel.from_pretrained('a/b')", [], f"{SMALL} model.safetensors"),
        ("AutoModel.from_pretrained('a/b', variant='fp16')", [], f"{SMALL} model.fp16.safetensors"),
        ("AutoModel.from_pretrained('a/b', use_safetensors=False)", [], f"{SMALL} {PICKLED}"),
        ("TFAutoModel.from_pretrained('a/b')", [], f"{SMALL} tf_model.h5"),
        ("hf_hub_download('a/b', 'model.onnx', subfolder='onnx')", [], "onnx/model.onnx"),
        ("snapshot_download('a/b', allow_patterns=['*.md', '*.h5'])", [], "README.md tf_model.h5"),
        ("AutoTokenizer.from_pretrained(input())", ["a/b"], SMALL),
        ("AutoModel.from_pretrained('a/other')", ["a/b"], f"{SMALL} model.safetensors"),
        ("AutoModel.from_pretrained('a/b')", ["a/b:*.h5"], f"{SMALL} tf_model.h5"),
        ("pass", ["a/b:onnx/"], "onnx/config.json onnx/model.onnx"),
    ],
)
def test_only_the_files_that_a_call_loads(code, hub, files):
    [one] = wanted(code, hub=hub)
    assert needed_files(one.uses, MODEL.split(), {}, is_old=False) == sorted(files.split())


def test_an_old_release_gets_the_weights_that_it_can_read():
    [one] = wanted("AutoModel.from_pretrained('a/b')")
    assert needed_files(one.uses, MODEL.split(), {}, is_old=True) == sorted(
        f"{SMALL} {PICKLED}".split()
    )


@pytest.mark.parametrize(
    ("arguments", "files"),
    [("", "a/1"), (", 'b'", "a/1 b/1"), (", data_files={'train': 'c/1'}", "c/1")],
)
def test_of_a_data_set_only_the_configuration(arguments, files):
    [one] = wanted(f"load_dataset('x/y'{arguments})")
    configurations = {name: [f"{name}/*"] for name in "abc"}
    found = needed_files(one.uses, ["README.md", "a/1", "b/1", "c/1"], configurations, is_old=False)
    assert found == ["README.md", *files.split()]


@pytest.mark.parametrize("name", ["../x", "a/b/c", "a--b", "a b", "a/b@../x", "a/b@", "-a", ""])
def test_what_is_no_name_is_refused(name):
    with pytest.raises(BadInput, match="not a name on the hub"):
        wanted("pass", hub=[name])


@pytest.mark.parametrize(
    ("call", "why_not"),
    [
        ("AutoModel.from_pretrained('a/b')", None),
        ("load_dataset('a/b')", None),
        ("timm.create_model('resnet18.a1_in1k', pretrained=True)", None),
        ("hf_hub_download('a/b', 'x.bin')", None),
        ("AutoModel.from_pretrained('/home/me/model')", "reads `/home/me/model`"),
        ("torch.hub.load('a/b', 'c')", "downloads `a/b`"),
    ],
)
def test_a_report_may_use_the_hub_and_nothing_else(call, why_not):
    found = extract(f"It fails:\n\n```python\n{IMPORTS}{call}\n```\n").why_not
    assert why_not in found if why_not else not found


@pytest.mark.parametrize(
    "error",
    [
        "OSError: We couldn't connect to 'https://huggingface.co' to load the files, and couldn't",
        "ConnectionError: Couldn't reach 'a/b' on the Hub (OfflineModeIsEnabled)",
        "OSError: Error no file named model.safetensors, or x.bin, found in directory a/b.",
    ],
)
def test_what_was_not_fetched_is_never_taken_for_the_bug(error):
    assert "--hub" in setup_failure(error).cure
