"""Spot prices and their catalogue, through boto3."""
