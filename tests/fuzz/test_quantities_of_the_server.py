"""A real API server says what a quantity is, and what it is worth."""

import pytest
from hypothesis import strategies as st

from fuzz.effort import fuzz
from pgsched.integrations.kubernetes.quantity import amount
from pgsched.sandbox.client import ApiError

# The numbers are small, since the server itself works out every digit of a large exponent.
quantities = st.tuples(
    st.sampled_from(["", "+", " "]),
    st.sampled_from(["0", "007", "1.", ".5", "2.0001", "0.0000000001", "1023", "1,5", "1_0", "1.2.3", "\u0661"]),
    st.sampled_from([*"numkKMgGTPeE ", "", "ki", "Ki", "Gi", "GiB", " Gi", "Ei", "e3", "E+2", "e-4", "e1.5", "e1k"]),
).map("".join)


def test_the_server_accepts_the_same_quantities_and_gives_them_the_same_value(cluster):
    @fuzz(quantities)
    def agree(text):
        quota = {"metadata": {"name": "q"}, "spec": {"hard": {"cpu": text}}}
        try:
            kept = cluster.request("POST", "/api/v1/namespaces/default/resourcequotas?dryRun=All", quota)
        except ApiError as error:
            assert error.status == 400
            with pytest.raises(ValueError, match="not a quantity"):
                amount("cpu", text)
        else:
            assert amount("cpu", text) == amount("cpu", kept["spec"]["hard"]["cpu"])

    agree()
