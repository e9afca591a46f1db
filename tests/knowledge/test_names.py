import pytest

from bisectrix.knowledge import names


@pytest.mark.parametrize(
    ("module", "distribution"),
    [
        ("fitz", "pymupdf"),
        ("dotenv", "python-dotenv"),
        ("docx.shared", "python-docx"),
        ("serial", "pyserial"),
        ("google.protobuf.message", "protobuf"),
        ("Some_Package.inner", "some-package"),
        ("google.colab", None),
        ("_private", None),
    ],
)
def test_the_distribution_of_an_import(module, distribution):
    assert names.distribution_of(module) == distribution


def test_the_public_modules_of_a_distribution():
    assert names.modules_of("scikit-learn") == ["scikit_learn", "sklearn"]
    assert names.modules_of("pytest") == ["pytest"]


@pytest.mark.parametrize(
    ("word", "package"),
    [
        ("PyTorch", "torch"),
        ("PIL", "pillow"),
        ("dotenv", "python-dotenv"),
        ("hf_hub", "huggingface-hub"),
        ("cupy_cuda12x", "cupy"),
        ("opencv-python", names.distribution_of("cv2")),
        ("CUDA", "cuda"),
        ("functorch", "functorch"),
    ],
)
def test_what_a_word_in_a_report_means(word, package):
    assert names.package_named(word) == package


def test_modules_that_need_a_gpu():
    modules = ["cupy", "cupyx.scipy", "numba.cuda.random", "numba", "cupyish"]
    assert list(filter(names.needs_gpu, modules)) == modules[:3]
