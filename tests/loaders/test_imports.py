import subprocess
import sys


def run(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)


def test_a_clip_job_loads_neither_dagster_nor_the_other_kinds_libraries():
    result = run(
        "import sys; from datafactory.loaders import ClipDataset, MixtureDataset, ResumableSampler; "
        "print([name for name in ('dagster', 'zarr', 'h5py', 'av', 'torchvision') if name in sys.modules])"
    )
    assert result.stdout.strip() == "[]", result.stderr


def test_without_torch_the_error_says_what_to_install():
    result = run("import sys; sys.modules['torch'] = None; import datafactory.loaders")
    assert 'pip install ".[torch]"' in result.stderr
