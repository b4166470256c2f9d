import re

import pytest
from rigs.arm64 import is_for_arm64

from packages.root import artefact

pytestmark = pytest.mark.packages


def unpack(root):
    root.sh(f"tar -xf {root.add(artefact('*.tar.gz'))}; mv chipq-* first", "alice")


def test_the_tarball_runs_a_job_from_wherever_it_is_and_leaves_no_trace_in_it(root):
    assert not [*root.path("/usr/lib").glob("*/libmicrohttpd*")]
    unpack(root)
    root.check_job("~/first/bin/chipq")
    assert is_for_arm64(root.path("/home/alice/first/libexec/chipq/chipq-init-aarch64"))

    root.sh("first/bin/chipq server stop; mv first 'second place'", "alice")
    root.sh("mkdir -p .local/bin; ln -s ~/'second place/bin/chipq' .local/bin", "alice")
    root.check_job("chipq")
    assert not re.search("^LD_|second place", root.sh("chipq run -- env", "alice"), re.M)
    own = "LD_LIBRARY_PATH=/opt/lib chipq run -- printenv LD_LIBRARY_PATH"
    assert root.sh(own, "alice") == "/opt/lib\n"

    root.apt("install git")
    root.check_job("chipq", "--working-dir .")


def test_every_program_takes_only_glibc_from_the_machine_and_the_rest_is_credited(root):
    unpack(root)
    programs = "first/bin/* first/libexec/chipq/chipq-worker-* first/libexec/chipq/chipq-[ac]*"
    found = dict(re.findall(r"(\S+) => (\S+)", root.sh(f"ldd {programs}", "alice")))
    foreign = {name for name, path in found.items() if not path.startswith("/home/alice/first/")}
    assert {"libcurl.so.4", "libarchive.so.13"} <= found.keys()
    assert foreign <= {"libc.so.6", "libm.so.6", "libresolv.so.2"}

    notices = root.path("/home/alice/first/share/doc/chipq/libraries")
    for package in ("libmicrohttpd", "libwslay", "libyaml", "libglib", "musl"):
        [notice] = notices.glob(f"{package}*.copyright")
        assert "copyright" in notice.read_text().lower()
