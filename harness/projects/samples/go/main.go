package main

import "example.test/tax"

func total(net int) int {
	return net + tax.On(net)
}

func main() {
	println(total(100))
}
