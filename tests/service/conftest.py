import pytest

from service.database_proxy import DatabaseProxy
from support.workload import Workload


@pytest.fixture
def workload(cluster, sql):
    return Workload(cluster, sql)


@pytest.fixture
def proxy(database_url):
    made = DatabaseProxy(database_url)
    yield made
    made.close()
