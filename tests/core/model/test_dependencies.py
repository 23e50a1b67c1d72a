import pytest

from potato_core import MissingDependencyError
from potato_core.plugins import require


@pytest.mark.parametrize("package", ["tape", "potato-tape"])
def test_another_projects_package_is_installed_by_its_name(package):
    with pytest.raises(MissingDependencyError, match=f"needs no_such_tape, which is not .* pip install {package}$"):
        require("no_such_tape", package=package, purpose="Reading tapes")
