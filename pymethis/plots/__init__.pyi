from . import ancestry as ancestry
from . import checks as checks
from . import mating as mating
from . import parameters as parameters
from . import populations as populations
from . import scenarios as scenarios
