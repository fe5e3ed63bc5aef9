"""The token and certificates of a control plane."""

import base64
import secrets
from pathlib import Path

import yaml

from pgsched.sandbox.certificates import self_signed
from pgsched.sandbox.process import write_private


class Keys:
    """The files in `folder`. They are made on first use."""

    def __init__(self, folder: Path) -> None:
        token_file = folder / "token"
        self.tokens = folder / "tokens.csv"
        self.certificate, self.key = folder / "apiserver.crt", folder / "apiserver.key"
        self.etcd_certificate, self.etcd_key = folder / "etcd.crt", folder / "etcd.key"
        self.signing_key = folder / "service-accounts.key"
        if not token_file.exists():
            for key in (self.key, self.etcd_key, self.signing_key):
                self_signed(folder, key.stem)
            token = secrets.token_hex(16)
            write_private(self.tokens, f"{token},admin,admin,system:masters\n")
            write_private(token_file, token)
        self.token = token_file.read_text()

    def kubeconfig(self, url: str, token: str) -> str:
        authority = base64.b64encode(self.certificate.read_bytes()).decode()
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": {"server": url, "certificate-authority-data": authority}}],
            "users": [{"name": "sandbox", "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "current-context": "sandbox",
        }
        return yaml.safe_dump(config)
