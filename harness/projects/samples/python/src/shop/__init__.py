import tax


def total(net):
    return net + tax.on(net)
