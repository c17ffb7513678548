import operators

import abtool


@abtool.bench(name=list(operators.OPERATORS))
def op(name):
    return operators.make(name)
