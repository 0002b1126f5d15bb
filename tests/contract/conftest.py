import pytest
from made_up import METHODS


@pytest.fixture(params=METHODS)
def method(request):
    return request.param
