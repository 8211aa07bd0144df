import sys


def with_constants(module, **values):
    """A launcher for `serve_process` that sets constants of one module first, such as shorter waits."""
    script = (
        f"import runpy, sys, dprov_analyzer.{module} as module; vars(module).update({values!r});"
        "del sys.argv[:3]; runpy.run_module('dprov_analyzer', run_name='__main__')"
    )
    return [sys.executable, "-c", script]
