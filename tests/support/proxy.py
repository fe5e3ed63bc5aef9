"""A real nginx on loopback, which ends TLS and sends each request to the next replica in turn."""

import contextlib
import grp
import os
import pwd
import socket

from pgsched.sandbox import programs
from pgsched.sandbox.certificates import self_signed
from pgsched.sandbox.process import Child, free_port


@contextlib.contextmanager
def reverse_proxy(replicas, folder):
    """Yields its URL. It logs each request, with the replica that answered, to `access.log`."""
    nginx = programs.fetch("nginx").with_name("sbin") / "nginx"
    (certificate, key), port = self_signed(folder, "proxy"), free_port()
    buffers = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (settings := folder / "nginx.conf").write_text(f"""
        user {pwd.getpwuid(os.geteuid()).pw_name} {grp.getgrgid(os.getegid()).gr_name};
        daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
        http {{
            {" ".join(f"{name}_temp_path {name};" for name in buffers)}
            log_format brief '$upstream_addr $status $uri';
            access_log access.log brief;
            upstream replicas {{ {" ".join(f"server {each.url.removeprefix('http://')};" for each in replicas)} }}
            server {{
                listen 127.0.0.1:{port} ssl;
                ssl_certificate {certificate};
                ssl_certificate_key {key};
                location / {{
                    proxy_pass http://replicas;
                    proxy_set_header Host $http_host;
                    proxy_set_header X-Forwarded-Proto $scheme;
                }}
            }}
        }}""")

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    proxy = Child([nginx, "-e", "stderr", "-p", folder, "-c", settings], folder / "nginx.log")
    try:
        proxy.wait_until(listens, "nginx listens")
        yield f"https://127.0.0.1:{port}"
    finally:
        proxy.kill()
