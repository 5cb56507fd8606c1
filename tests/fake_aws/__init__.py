"""A loopback EC2 and Pricing server for real boto3 to talk to. moto can neither page nor filter spot history."""
