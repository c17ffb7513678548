import pytest
from fixtures.running import write

from abtool.errors import UsageError
from abtool.recipe import files, load


def find(folder, choice=None, torch=False):
    return load.read(
        load.locate(choice, folder, folder), lambda package: torch and package == "torch"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[build]\ncomand = 'make'", "unknown key build.comand. Did you mean build.command?"),
        ("benchmarks = []", "unknown key benchmarks. Did you mean benches?"),
        ("[build]\ncases = []", "It belongs above the first [table]"),
        ("[build]\noutputs = 'out'", "Expected `array`, got `str` - at `build.outputs`"),
        ("[build]\noutputs = ['../out']", "must lie inside the project"),
        ("cases = ['checks/*.py']", "cases names checks/*.py, which matches no file"),
        ("hooks = 'hooks.py'", "hooks names hooks.py, which matches no file"),
        ("cases = [", "Invalid value"),
        ("extends = 'abtool.toml'", "extends itself"),
        ("[packages]\n'torch 2' = []", "is not a requirement"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, text, message):
    (path,) = write(tmp_path, {"abtool.toml": text})
    with pytest.raises(UsageError) as raised:
        find(tmp_path)
    assert str(path) in str(raised.value)
    assert message in str(raised.value)


def test_a_recipe_saved_on_windows(tmp_path):
    text = "cases = ['é*.py']\n[build]\ncommand = '''\nmake\nmake é\n'''\n"
    write(tmp_path, {"é1.py": ""})
    (tmp_path / "abtool.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    recipe = find(tmp_path)
    assert (recipe.cases, recipe.build.command) == ([f"{tmp_path}/é1.py"], "make\nmake é\n")


def test_paths_are_relative_to_the_recipe(tmp_path):
    write(tmp_path, {"ci [1]/r.toml": "cases = ['**/*.py']", "ci [1]/x/c.py": "", "top.py": ""})
    assert find(tmp_path, "ci [1]/r.toml").cases == [f"{tmp_path}/ci [1]/x/c.py"]


def test_pytorch_is_recognised_by_the_project_or_by_the_sides(tmp_path):
    pytorch = find(tmp_path, "pytorch")
    assert find(tmp_path).cases == []
    assert find(tmp_path, torch=True) == pytorch
    write(tmp_path, {"torch/__init__.py": "", "third_party/ideep/.keep": ""})
    assert find(tmp_path) == pytorch


def test_an_own_recipe_takes_only_the_handling_of_torch_unless_it_extends(tmp_path):
    pytorch = find(tmp_path, "pytorch")
    write(tmp_path, {"abtool.toml": "cases = ['c.py']", "c.py": ""})
    own = find(tmp_path, torch=True)
    assert (own.benches, own.graft, own.hooks) == ([], pytorch.graft, pytorch.hooks)
    write(tmp_path, {"abtool.toml": "graft.abi_ignore = ['X']"})
    graft = find(tmp_path, torch=True).graft
    assert (graft.binary, graft.abi_ignore) == (
        pytorch.graft.binary,
        [*pytorch.graft.abi_ignore, "X"],
    )
    write(tmp_path, {"abtool.toml": "extends = 'pytorch'\n[build.env]\nUSE_FBGEMM = 1"})
    extended = find(tmp_path)
    assert (extended.benches, extended.build.command) == (pytorch.benches, pytorch.build.command)
    assert extended.build.env == {**pytorch.build.env, "USE_FBGEMM": 1}


@pytest.mark.parametrize(
    ("name", "source", "style"),
    [
        ("repro.py", "def test_conv(): ...\ntest_conv()", "script"),
        ("test_repro.py", "def test(n): ...\nif __name__ == '__main__': test(1)", "script"),
        ("repro.py", "import abtool\nprint('abtool.case')", "script"),
        ("repro.py", "def test_old(): ...\nif __name__ == '__main__': main()", "script"),
        ("repro.py", "class TestNet:\n def test_step(self): ...\nTestNet()", "script"),
        ("test_it.py", "class TestIt(Mixin, unittest.TestCase): pass", "pytest"),
        ("test_it.py", "if 1:\n def test_it(): ...\nprint(test_it)", "pytest"),
        ("checks.py", "def test_it(): ...\nif __name__ == '__main__': pytest.main()", "pytest"),
        ("checks.py", "def test_conv(): ...", "pytest"),
        ("checks.py", "class Conv(common.TestCase):\n def test_it(self): ...", "pytest"),
        ("checks.py", "import abtool as ab\n@ab.case\ndef test_it(): ...", "declared"),
    ],
)
def test_the_style_of_a_file(tmp_path, name, source, style):
    assert files.inspect(*write(tmp_path, {name: source}), benchmarks=False).style == style


def test_only_imports_that_come_first_are_taken_ahead(tmp_path):
    source = (
        '"""Doc."""\nimport os, torch.nn\nfrom numpy import ones\nos.putenv("A", "")\nimport jax'
    )
    found = files.inspect(*write(tmp_path, {"c.py": source}), benchmarks=False)
    assert (found.imports, found.packages) == (("torch.nn", "numpy"), ("torch", "numpy"))
