"""Installs the gate and the client outside the checkout, from wheels and from git, and runs them there."""

import os
import pwd
import re
import socket
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from urllib.request import urlopen

CHECKOUT = Path(__file__).resolve().parents[1]
# An ordinary user cannot run a Python that is kept in root's home.
PYTHON = "/usr/bin/python3" if os.geteuid() == 0 and sys.base_prefix.startswith("/root/") else sys.executable
LEFT_OUT = ("SECONDKEY_", "DATABASE_", "REDIS_", "XDG_", "PYTHONPATH", "VIRTUAL_ENV")
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(LEFT_OUT)}


def run(*command, **options):
    return subprocess.run(command, check=True, env=ENVIRONMENT, **options)


def install(folder, requirement):
    """Leaves only what the requirement brings. Dependencies that the folder already has stay, with their bytecode."""
    run("uv", "venv", "--quiet", "--allow-existing", "--python", PYTHON, folder, cwd=folder.parent)
    # Copied, since a file linked from root's cache might not be readable by others.
    options = ["--quiet", "--link-mode=copy", "--constraint", CHECKOUT / "requirements/tested.txt"]
    options += ["--exact", "--reinstall-package=secondkey"]
    run("uv", "pip", "install", *options, "--python", folder, requirement, cwd=folder.parent)
    return folder / "bin"


def check_contents(wheel, package):
    tops = {name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert {top for top in tops if not top.endswith(".dist-info")} == {package}, tops


def check_demo(programs, scratch, user):
    home = Path(tempfile.mkdtemp(dir=scratch))
    os.chown(home, user.pw_uid, user.pw_gid)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, log = f"http://127.0.0.1:{port}", home / "log"
    identity = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []} if user.pw_uid != os.geteuid() else {}
    command, environment = [programs / "secondkey", "demo", "--port", str(port)], ENVIRONMENT | {"HOME": str(home)}
    with (
        log.open("w") as out,
        subprocess.Popen(command, cwd=home, env=environment, stdout=out, stderr=out, **identity) as demo,
    ):
        try:
            deadline = time.monotonic() + 300
            while "Ctrl-C" not in log.read_text():  # The demo's last words, once its story is loaded.
                assert demo.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            files = re.findall(r'"(/static/[^"]+)"', urlopen(f"{url}/accounts/login/").read().decode())
            assert files and all(urlopen(url + file).read() for file in files), files
        finally:
            demo.terminate()
    assert demo.returncode == 0, log.read_text()
    print(f"The demo ran from the wheel as {user.pw_name}.")


def check_command(programs, scratch):
    home = {"SECONDKEY_HOME": tempfile.mkdtemp(dir=scratch)}
    subprocess.run([programs / "secondkey", "audit", "verify"], check=True, cwd="/", env=ENVIRONMENT | home)
    print("A new gate was set up from git.")


def check_client(programs):
    script = "import importlib.util as u; from secondkey_client import Secondkey; assert not u.find_spec('django')"
    run(programs / "python", "-c", script, cwd="/")
    print(f"The client loaded from {programs.parent.name}, without Django.")


def main(scratch):
    scratch.chmod(0o755)
    os.umask(0o022)
    run("uv", "build", "--quiet", "--all-packages", "--out-dir", scratch, cwd=CHECKOUT)
    [gate], [client] = scratch.glob("secondkey-*.whl"), scratch.glob("secondkey_client-*.whl")
    check_contents(gate, "secondkey")
    check_contents(client, "secondkey_client")

    me, git = pwd.getpwuid(os.geteuid()), f"git+{CHECKOUT.as_uri()}"
    check_command(install(scratch / "gate", git), scratch)
    # The tests run the demo as whoever runs this, so under root it is an ordinary user's turn.
    check_demo(install(scratch / "gate", gate), scratch, pwd.getpwnam("nobody") if me.pw_uid == 0 else me)
    check_client(install(scratch / "client-wheel", client))
    check_client(install(scratch / "client-git", f"{git}#subdirectory=client"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="sk-wheels-") as folder:
        main(Path(folder))
