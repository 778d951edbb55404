"""Makes what cluster.yaml needs in an AWS account, and writes its names into that file.

A private bucket, a security group that admits SSH from one address range, and a role each for the head and the
workers. It pins the machine image too. Run it again to change the range.
"""

import argparse
import ipaddress
import json
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import boto3
from botocore.exceptions import BotoCoreError, ClientError
from ruamel.yaml import YAML

NAME = "hiersweep"
_IMAGE = "Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 22.04)"
_LAUNCHING = ["ec2:Describe*", "ec2:RunInstances", "ec2:CreateTags"]


def _policy(*statements: dict[str, Any]) -> str:
    return json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow"} | s for s in statements]})


def make_bucket(s3: Any, bucket: str, region: str) -> None:
    where = {} if region == "us-east-1" else {"CreateBucketConfiguration": {"LocationConstraint": region}}
    with suppress(s3.exceptions.BucketAlreadyOwnedByYou):
        s3.create_bucket(Bucket=bucket, **where)


def make_group(ec2: Any, ssh_from: str) -> str:
    networks = ec2.describe_vpcs(Filters=[{"Name": "is-default", "Values": ["true"]}])["Vpcs"]
    if not networks:
        sys.exit("Error: this region has no default VPC. Make one with `aws ec2 create-default-vpc`.")
    network = networks[0]["VpcId"]
    filters = [{"Name": "group-name", "Values": [NAME]}, {"Name": "vpc-id", "Values": [network]}]
    found = ec2.describe_security_groups(Filters=filters)["SecurityGroups"]
    group = found[0] if found else ec2.create_security_group(GroupName=NAME, Description=NAME, VpcId=network)
    name, rules = group["GroupId"], group.get("IpPermissions", [])
    # The rule among the nodes stays, so that a running cluster is not cut apart.
    if outside := [rule for rule in rules if not rule.get("UserIdGroupPairs")]:
        ec2.revoke_security_group_ingress(GroupId=name, IpPermissions=outside)
    wanted: list[dict[str, Any]] = [
        {"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22, "IpRanges": [{"CidrIp": ssh_from}]}
    ]
    if len(outside) == len(rules):
        wanted.append({"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": name}]})
    ec2.authorize_security_group_ingress(GroupId=name, IpPermissions=wanted)
    return name


def newest_image(ec2: Any) -> str:
    found = ec2.describe_images(Owners=["amazon"], Filters=[{"Name": "name", "Values": [f"{_IMAGE} *"]}])[
        "Images"
    ]
    if not found:
        sys.exit(
            f"Error: this region has no {_IMAGE}. Name one with Python 3 and NVIDIA's driver with --image."
        )
    return max(found, key=lambda image: image["CreationDate"])["ImageId"]


def make_role(iam: Any, name: str, *statements: dict[str, Any]) -> str:
    trust = _policy({"Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"})
    with suppress(iam.exceptions.EntityAlreadyExistsException):
        iam.create_role(RoleName=name, AssumeRolePolicyDocument=trust)
    iam.put_role_policy(RoleName=name, PolicyName=NAME, PolicyDocument=_policy(*statements))
    with suppress(iam.exceptions.EntityAlreadyExistsException):
        iam.create_instance_profile(InstanceProfileName=name)
    if not iam.get_instance_profile(InstanceProfileName=name)["InstanceProfile"]["Roles"]:
        iam.add_role_to_instance_profile(InstanceProfileName=name, RoleName=name)
    return iam.get_role(RoleName=name)["Role"]["Arn"]


def prepare(path: Path, ssh_from: str, bucket: str, image: str | None) -> None:
    text = path.read_text()
    config = YAML(typ="safe").load(text)
    region = config["provider"]["region"]
    session = boto3.Session(region_name=region)
    if image or "ami-FILL-IN" in text:  # once pinned, it changes only on request
        text = re.sub(r"&image ami-[\w-]+", f"&image {image or newest_image(session.client('ec2'))}", text)
    make_bucket(session.client("s3"), bucket, region)
    group, iam = make_group(session.client("ec2"), ssh_from), session.client("iam")
    store = {
        "Action": [
            "s3:ListBucket",
            "s3:GetBucketLocation",
            "s3:GetObject",
            "s3:PutObject",
            "s3:DeleteObject",
            "s3:AbortMultipartUpload",
        ],
        "Resource": [f"arn:aws:s3:::{bucket}", f"arn:aws:s3:::{bucket}/*"],
    }
    worker = make_role(iam, f"{NAME}-worker", store)
    own_nodes = {"StringEquals": {"ec2:ResourceTag/ray-cluster-name": config["cluster_name"]}}
    spot = {"StringEquals": {"iam:AWSServiceName": "spot.amazonaws.com"}}
    make_role(
        iam,
        f"{NAME}-head",
        store,
        {"Action": _LAUNCHING, "Resource": "*"},
        {"Action": "ec2:TerminateInstances", "Resource": "*", "Condition": own_nodes},
        {"Action": "iam:PassRole", "Resource": worker},
        {"Action": "iam:CreateServiceLinkedRole", "Resource": "*", "Condition": spot},
    )
    text = re.sub(r"\[sg-[\w-]+\]", f"[{group}]", text)
    path.write_text(re.sub(r"s3://[^/\s]+/", f"s3://{bucket}/", text))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ssh-from", required=True, metavar="RANGE", help="such as 203.0.113.7/32")
    parser.add_argument("--bucket", required=True, help="made if you do not have it")
    parser.add_argument("--image", metavar="AMI", help=f"by default the newest {_IMAGE}")
    parser.add_argument("--config", type=Path, default=Path("cluster.yaml"))
    given = parser.parse_args(arguments)
    try:
        network = ipaddress.IPv4Network(given.ssh_from, strict=False)
    except ValueError:
        parser.error(f"--ssh-from {given.ssh_from}: give an IPv4 range, such as 203.0.113.0/24.")
    if network.prefixlen < 8:
        parser.error(
            f"--ssh-from {given.ssh_from}: this is much of the internet. Give your own network's range."
        )
    try:
        prepare(given.config, str(network), given.bucket, given.image)
    except (BotoCoreError, ClientError, OSError) as error:
        sys.exit(f"Error: {error}")
    print(f"{given.config} is ready: `ray up {given.config}`. The store is s3://{given.bucket}/runs.")


if __name__ == "__main__":
    main()
