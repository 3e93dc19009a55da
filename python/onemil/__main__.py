"""The wheel's `onemil`. Except for `exec`, it becomes the native command, telling it where ONNX Runtime is."""

import glob
import importlib.util
import os
import signal
import sys

from onemil._paths import get_command_path


def main() -> None:
    if sys.argv[1:2] == ["exec"]:
        from onemil import _exec

        sys.exit(_exec.main(sys.argv[2:]))
    spec = importlib.util.find_spec("onnxruntime")
    if spec and spec.origin:
        for library in glob.glob(os.path.join(glob.escape(os.path.dirname(spec.origin)), "capi", "libonnxruntime.*")):
            os.environ.setdefault("ONEMIL_ORT_LIBRARY", library)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that.
    os.execv(get_command_path(), ["onemil", *sys.argv[1:]])


if __name__ == "__main__":
    main()
