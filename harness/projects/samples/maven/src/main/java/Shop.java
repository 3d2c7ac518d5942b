class Shop {
    static int total(int net) {
        return net + net / 5;
    }
}
