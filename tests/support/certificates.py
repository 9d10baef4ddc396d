"""Certificates for the load balancer, from an authority that only the tests trust."""

import ssl

import trustme

_AUTHORITY = trustme.CA()


def write_certificate(folder, name):
    folder.mkdir(exist_ok=True)
    certificate = _AUTHORITY.issue_cert(name)
    certificate.cert_chain_pems[0].write_to_path(folder / "fullchain.pem")
    certificate.private_key_pem.write_to_path(folder / "privkey.pem")
    (folder / "privkey.pem").chmod(0o600)


def trusting():
    context = ssl.create_default_context()
    _AUTHORITY.configure_trust(context)
    return context
