"""abtool and its peers. Each is set up for a scenario, and returns a function that runs it once.

A run gives a verdict for each benchmark, and an interval where the tool has one. Builds and
environments are made beforehand, outside the timed run.
"""

import json
import os
import re
import subprocess
import sys
import sysconfig

from scipy import stats

ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
FOR_ABTOOL = """
import {module}, abtool

@abtool.bench(name={names})
def work(name):
    return {module}.make(name)
"""
FOR_ASV = """
import os, sys
os.environ.update({envs}.get(os.environ.get("ASV_COMMIT"), {{}}))
sys.path += {path}
import {module}

class Work:
    params = {names}

    def setup(self, name):
        self.call = {module}.make(name)

    def time_it(self, name):
        self.call()
"""
FOR_PYPERF = """
import pyperf, {module}

runner = pyperf.Runner()
for name in {names}:
    runner.bench_func(name, {module}.make(name))
"""


def _run(scenario, *command, env=(), statuses=(0,)):
    done = subprocess.run(
        list(map(str, command)),
        cwd=scenario.folder,
        env={**os.environ, **ONE_THREAD, **scenario.env, **dict(env)},
        capture_output=True,
        text=True,
    )
    if done.returncode not in statuses:
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def _write(scenario, name, template, **more):
    text = template.format(**{"module": scenario.module, "names": list(scenario.planted), **more})
    (scenario.folder / name).parent.mkdir(exist_ok=True)
    (scenario.folder / name).write_text(text)
    return scenario.folder / name


def bench_file(scenario):
    return _write(scenario, "for_abtool.py", FOR_ABTOOL)


def abtool(scenario):
    command = [sys.executable, "-m", "abtool", "compare", *scenario.sides, "--runtime=local"]
    command += [f"--threshold={scenario.threshold:.1%}", "--json=../result.json"]
    if scenario.module:
        command.append(f"--bench={bench_file(scenario)}")
    _run(scenario, *command, "--budget=0.01", statuses=(0, 3))

    def once():
        _run(scenario, *command, statuses=(0, 1))
        rows = json.loads((scenario.folder.parent / "result.json").read_text())["benchmarks"]
        return {
            name: (row["verdict"], row["interval"])
            for name, row in zip(scenario.planted, rows, strict=True)
        }

    return once


def asv(scenario, rounds):
    """With its fork server, and its factor at the threshold."""
    commits = _run(scenario, "git", "rev-parse", "a", "b").split()
    envs = dict(zip(commits, scenario.side_envs, strict=True))
    path = [str(scenario.folder), sysconfig.get_path("purelib")]
    _write(scenario, "for_asv/__init__.py", FOR_ASV, envs=envs, path=path)
    settings = {"version": 1, "project": "work", "repo": ".", "branches": ["main"]}
    settings |= {"environment_type": "virtualenv", "benchmark_dir": "for_asv"}
    settings |= {f"{step}_command": [] for step in ("build", "install", "uninstall")}
    settings |= {"env_dir": "../asv-env", "results_dir": f"../{scenario.folder.name}-results"}
    (scenario.folder / "asv.conf.json").write_text(json.dumps(settings))
    program, home = [sys.executable, "-m", "asv"], {"HOME": str(scenario.folder.parent)}
    _run(scenario, *program, "machine", "--yes", env=home)
    _run(scenario, *program, "setup", statuses=(0, 1))  # 1 also when it succeeds
    options = [f"--factor={1 + scenario.threshold}", "--launch-method=forkserver"]
    options += ["-a", f"rounds={rounds}"]

    def once():
        out = _run(scenario, *program, "continuous", *options, "a", "b", env=home, statuses=(0, 1))
        if not re.search("BENCHMARKS|PERFORMANCE", out) or "failed" in out:
            sys.exit(out)
        signs = {name: sign for sign, name in re.findall(r"\| ([-+]) .*time_it\('(\w+)'\)", out)}
        words = {"+": "slower", "-": "faster", None: "same"}
        return {name: (words[signs.get(name)], None) for name in scenario.planted}

    return once


def pyperf(scenario, count):
    """With its defaults, on the first `count` benchmarks."""
    names = list(scenario.planted)[:count]
    _write(scenario, "for_pyperf.py", FOR_PYPERF, names=names)

    def once():
        for side, env in zip("ab", scenario.side_envs, strict=True):
            (scenario.folder / f"{side}.json").unlink(missing_ok=True)
            options = ["--copy-env", "--quiet", f"--output={side}.json"]
            _run(scenario, sys.executable, "for_pyperf.py", *options, env=env)
        options = ["--table", f"--min-speed={100 * scenario.threshold}", "a.json", "b.json"]
        out = _run(scenario, sys.executable, "-m", "pyperf", "compare_to", *options)
        found = dict(re.findall(r"\| (\w+) .*x (slower|faster)", out))
        return {name: (found.get(name, "same"), None) for name in names}

    return once


def hyperfine(scenario, runs):
    """It gives no verdict, so a change is one past the threshold that passes Welch's test at 5%."""

    def verdict(argument):
        programs = [f"{env['ABTOOL_TREE']}/work {argument}" for env in scenario.side_envs]
        options = ["--shell=none", "--warmup=3", f"--runs={runs}", "--export-json=times.json"]
        _run(scenario, "hyperfine", *options, *programs)
        a, b = json.loads((scenario.folder / "times.json").read_text())["results"]
        apart = max(a["mean"], b["mean"]) / min(a["mean"], b["mean"]) > 1 + scenario.threshold
        if apart and stats.ttest_ind(a["times"], b["times"], equal_var=False).pvalue < 0.05:
            return "slower" if b["mean"] > a["mean"] else "faster"
        return "same"

    return lambda: {name: (verdict(name), None) for name in scenario.planted}
