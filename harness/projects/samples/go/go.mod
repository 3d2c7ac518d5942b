module example.test/shop

go 1.21

require example.test/tax v1.0.0
