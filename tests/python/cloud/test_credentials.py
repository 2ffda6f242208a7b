"""Credentials are found where the vendors' tools find them. Every service here is a mock."""

import base64
import datetime
import hashlib
import json
import sys
import time
import urllib.parse

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from support.scripts import wait_for
from support.servers import proxy as faults
from support.servers.http import Response, Server, json_response
from support.servers.programs import KEY_ID, SECRET

import einkorn.arrays as ts
from einkorn import errors

KEYS = f"aws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET}\n"


def in_seconds(seconds):
    return (datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=seconds)).isoformat()


def form_of(request):
    return dict(urllib.parse.parse_qsl(request.body.decode()))


class Mock(Server):
    """Answers with the function that `routes` has for the path."""

    def __init__(self):
        self.routes, self.requests = {}, []
        super().__init__()

    async def respond(self, request):
        self.requests.append(request)
        return self.routes.get(request.path, lambda _: Response(404))(request)


@pytest.fixture
def mock():
    with Mock() as server:
        yield server


@pytest.fixture
def setenv(monkeypatch, tmp_path):
    """The home folder is new, so no test finds what another has cached."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("CLOUDSDK_CONFIG", raising=False)

    def set_all(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return set_all


@pytest.fixture
def google(gcs, gcs_server, setenv):
    gcs.put("a", b"value")
    gcs_server.tokens = {"good"}
    setenv(GOOGLE_AUTH_TOKEN_FOR_TESTING="")
    return gcs


@pytest.fixture
def amazon(s3, setenv):
    s3.put("a", b"value")
    setenv(AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY="")
    setenv(AWS_CONFIG_FILE="", AWS_SHARED_CREDENTIALS_FILE="")
    return s3


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    return write_file


def grant(token="good", life=3600):
    return json_response({"access_token": token, "expires_in": life})


def user_file(mock):
    names = {"client_id": "me", "client_secret": "SECRET1", "refresh_token": "SECRET2"}
    return {"type": "authorized_user", "token_uri": mock.url + "/token", **names}


def test_a_service_accounts_key_signs_for_a_token(google, mock, setenv, write):
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    file = {"type": "service_account", "client_email": "a@b", "token_uri": mock.url + "/token"}
    setenv(GOOGLE_APPLICATION_CREDENTIALS=write("key", {**file, "private_key": pem.decode()}))
    mock.routes["/token"] = lambda _: grant()
    assert [google.kvstore()["a"] for _ in range(3)] == [b"value"] * 3
    (request,) = mock.requests
    signed, _, signature = form_of(request)["assertion"].rpartition(".")
    signature = base64.urlsafe_b64decode(signature + "==")
    key.public_key().verify(signature, signed.encode(), padding.PKCS1v15(), hashes.SHA256())
    claims = json.loads(base64.urlsafe_b64decode(signed.partition(".")[2] + "=="))
    assert (claims["iss"], claims["aud"]) == ("a@b", mock.url + "/token")
    assert claims["iat"] <= time.time() < claims["exp"]


def test_gclouds_token_is_renewed_before_it_expires(google, gcs_server, mock, write):
    file = {**user_file(mock), "quota_project_id": "mine"}
    write(".config/gcloud/application_default_credentials.json", file)
    gcs_server.tokens = {"1", "2"}
    mock.routes["/token"] = lambda _: grant(
        str(len(mock.requests)), 2 if len(mock.requests) < 2 else 99
    )
    store = google.kvstore()
    wait_for(
        lambda: store["a"] and google.proxy.requests[-1].headers["authorization"] == "Bearer 2"
    )
    assert form_of(mock.requests[1])["refresh_token"] == "SECRET2"
    assert google.proxy.requests[0].headers["x-goog-user-project"] == "mine"


def test_a_refused_token_is_replaced_once(google, gcs_server, mock, setenv, write):
    setenv(GOOGLE_APPLICATION_CREDENTIALS=write("user", user_file(mock)))
    mock.routes["/token"] = lambda _: grant("good" if len(mock.requests) > 1 else "revoked")
    assert google.kvstore()["a"] == b"value"
    google.proxy.inject(faults.answer(401, "the token good is bad"))
    with pytest.raises(errors.PermissionDeniedError, match=r"401.*the token \(hidden\) is bad"):
        google.kvstore()["a"]
    assert len(mock.requests) == 3


def test_another_identity_is_exchanged_and_impersonates(google, mock, setenv, write):
    source = {"file": str(write("id", {"id": "theirs"}))}
    file = {
        "type": "external_account",
        "audience": "pool",
        "subject_token_type": "jwt",
        "token_url": mock.url + "/token",
        "service_account_impersonation_url": mock.url + "/as",
        "credential_source": source
        | {"format": {"type": "json", "subject_token_field_name": "id"}},
    }
    setenv(GOOGLE_APPLICATION_CREDENTIALS=write("external", file))
    mock.routes["/token"] = lambda request: grant(form_of(request)["subject_token"] + "!")
    mock.routes["/as"] = lambda _: json_response(
        {"accessToken": "good", "expireTime": in_seconds(99)}
    )
    assert google.kvstore()["a"] == b"value"
    assert mock.requests[1].headers["authorization"] == "Bearer theirs!"


@pytest.mark.parametrize("variable", ["GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"])
def test_googles_metadata_service_is_asked_unless_that_is_off(google, mock, setenv, variable):
    mock.routes["/"] = lambda _: Response(headers={"metadata-flavor": "Google"})
    mock.routes["/computeMetadata/v1/instance/service-accounts/default/token"] = lambda _: grant()
    names = ["GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"]
    setenv(**dict.fromkeys(names[: names.index(variable)], ""), **{variable: mock.url[7:]})
    with pytest.raises(errors.PermissionDeniedError, match="without credentials"):
        google.kvstore()["a"]
    assert not mock.requests
    setenv(NO_GCE_CHECK="")
    assert google.kvstore()["a"] == b"value"
    assert mock.requests[-1].headers["metadata-flavor"] == "Google"


def test_a_public_bucket_is_read_though_the_metadata_service_is_silent(bucket, mock, setenv):
    setenv(GOOGLE_AUTH_TOKEN_FOR_TESTING="", AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY="")
    bucket.proxy.inject(faults.answer(200, "value", etag='"1"', x_goog_generation=1))
    with faults.Proxy(mock.url) as silent:
        rule = silent.inject(faults.stall)
        setenv(GCE_METADATA_HOST=silent.url[7:], AWS_EC2_METADATA_SERVICE_ENDPOINT=silent.url)
        setenv(NO_GCE_CHECK="", AWS_EC2_METADATA_DISABLED="")
        assert [bucket.kvstore().read("a").result(10).value for _ in range(3)] == [b"value"] * 3
    assert 1 <= rule.hits <= 2
    assert "authorization" not in bucket.proxy.requests[0].headers


@pytest.mark.parametrize(
    "content",
    [
        '{"private_key": SECRET',
        {"type": "service_account", "client_email": "a@b", "private_key": "SECRET"},
        {"type": "authorized_user", "client_secret": "SECRET"},
        {"type": "unheard of", "key": "SECRET"},
        "refused",
    ],
)
def test_broken_google_credentials_are_an_error_that_shows_no_secret(
    google, mock, setenv, write, content
):
    mock.routes["/token"] = lambda request: Response(400, b"invalid_grant " + request.body)
    path = write("file", user_file(mock) if content == "refused" else content)
    setenv(GOOGLE_APPLICATION_CREDENTIALS=path)
    with pytest.raises(errors.Error, match=f"{path}|invalid_grant") as raised:
        google.kvstore()["a"]
    assert "SECRET" not in str(raised.value)
    assert not google.proxy.requests


def aws_json(life=3600, **more):
    return {
        "AccessKeyId": KEY_ID,
        "SecretAccessKey": SECRET,
        "Expiration": in_seconds(life),
        **more,
    }


def assumed(_):
    members = "".join(f"<{name}>{value}</{name}>" for name, value in aws_json().items())
    return Response(200, f"<R><Result><Credentials>{members}</Credentials></Result></R>".encode())


def with_aws(amazon, **options):
    context = ts.Context({"aws_credentials": options})
    return ts.KvStore.open(amazon.url, context=context).result()


def test_a_wrong_secret_and_no_secret_are_refused(amazon, setenv):
    with pytest.raises(errors.PermissionDeniedError, match=r"403.*without credentials"):
        amazon.kvstore()["a"]
    with pytest.raises(errors.PermissionDeniedError, match='"environment" has no'):
        with_aws(amazon, type="environment")["a"]
    setenv(AWS_ACCESS_KEY_ID=KEY_ID, AWS_SECRET_ACCESS_KEY="SECRET")
    with pytest.raises(errors.PermissionDeniedError, match="SignatureDoesNotMatch") as raised:
        amazon.kvstore()["a"]
    assert "SECRET" not in str(raised.value)
    with pytest.raises(errors.PermissionDeniedError, match="without credentials"):
        with_aws(amazon, type="anonymous")["a"]


def test_a_session_token_is_signed_and_sent(amazon, setenv, minio_endpoint):
    import boto3

    sts = boto3.Session(KEY_ID, SECRET).client("sts", endpoint_url=minio_endpoint)
    role = sts.assume_role(RoleArn="arn:aws:iam::1:role/any", RoleSessionName="test")["Credentials"]
    setenv(AWS_ACCESS_KEY_ID=role["AccessKeyId"], AWS_SECRET_ACCESS_KEY=role["SecretAccessKey"])
    setenv(AWS_SESSION_TOKEN=role["SessionToken"])
    assert amazon.kvstore()["a"] == b"value"


def test_a_profile_gives_keys_a_region_and_an_endpoint(amazon, setenv, write):
    write(".aws/credentials", f"[default]\n{KEYS.replace(SECRET, 'wrong')}; mine\n[mine]\n{KEYS}")
    settings = (
        f"region = us-west-7\ns3 =\n  addressing_style = path\nendpoint_url={amazon.proxy.url}"
    )
    write(".aws/config", f"[profile  mine]\n{settings}")
    assert with_aws(amazon, type="profile", profile="mine")["a"] == b"value"
    setenv(AWS_PROFILE="mine", AWS_REGION="", AWS_DEFAULT_REGION="")
    setenv(AWS_ENDPOINT_URL="", https_proxy="http://127.0.0.1:9")
    assert amazon.kvstore()["a"] == b"value"
    assert "/us-west-7/" in amazon.proxy.requests[-1].headers["authorization"]
    setenv(AWS_PROFILE="nobody", AWS_ENDPOINT_URL=amazon.proxy.url)
    with pytest.raises(errors.NotFoundError, match='profile "nobody" does not exist'):
        amazon.kvstore()["a"]


def test_a_profile_can_run_a_process(amazon, write):
    script = write("keys.py", f"print({json.dumps(aws_json(Version=1))!r})")
    write(
        ".aws/config",
        f"[default]\ncredential_process = {sys.executable} '{script}'\n"
        "[profile fails]\ncredential_process = echo SECRET; exit 3\n"
        "[profile babbles]\ncredential_process = echo SECRET\n",
    )
    assert amazon.kvstore()["a"] == b"value"
    for profile, words in [("fails", "failed with status 3"), ("babbles", "no JSON")]:
        with pytest.raises(errors.Error, match=words) as raised:
            with_aws(amazon, profile=profile)["a"]
        assert "SECRET" not in str(raised.value)


def test_a_web_identity_is_exchanged(amazon, mock, setenv, write):
    mock.routes["/"] = assumed
    setenv(AWS_ENDPOINT_URL_STS=mock.url, AWS_ROLE_ARN="role")
    setenv(AWS_WEB_IDENTITY_TOKEN_FILE=write("token", "identity\n"))
    assert amazon.kvstore()["a"] == b"value"
    expected = {"Action": "AssumeRoleWithWebIdentity", "WebIdentityToken": "identity"}
    assert form_of(mock.requests[0]).items() >= expected.items()


def test_a_role_is_assumed_with_another_profiles_keys(amazon, write):
    role = "role_arn = arn:aws:iam::1:role/any\nsource_profile = "
    write(".aws/config", f"[default]\n{role}base\n[profile base]\n{KEYS}[profile loop]\n{role}loop")
    assert amazon.kvstore()["a"] == b"value"
    assert amazon.proxy.requests[-1].headers["x-amz-security-token"]
    with pytest.raises(errors.InvalidArgumentError, match="its own source"):
        with_aws(amazon, profile="loop")["a"]


def test_a_single_sign_on_is_used(amazon, mock, setenv, write):
    write(".aws/config", "[default]\nsso_session=s\nsso_account_id=1\nsso_role_name=r\n")
    setenv(AWS_ENDPOINT_URL_SSO=mock.url)
    with pytest.raises(errors.PermissionDeniedError, match="aws sso login"):
        amazon.kvstore()["a"]
    login = {"accessToken": "login", "expiresAt": in_seconds(99)}
    write(f".aws/sso/cache/{hashlib.sha1(b's').hexdigest()}.json", login)
    role = {"accessKeyId": "id", "secretAccessKey": "secret", "sessionToken": "session"}
    mock.routes["/federation/credentials"] = lambda _: json_response({"roleCredentials": role})
    amazon.proxy.inject(faults.answer(200, "value", etag='"1"'))
    assert amazon.kvstore()["a"] == b"value"
    assert mock.requests[0].headers["x-amz-sso_bearer_token"] == "login"
    assert amazon.proxy.requests[0].headers["x-amz-security-token"] == "session"


def test_a_containers_credentials_are_renewed(amazon, mock, setenv, write):
    mock.routes["/keys"] = lambda _: json_response(aws_json(life=2))
    setenv(AWS_CONTAINER_CREDENTIALS_FULL_URI=mock.url + "/keys")
    setenv(AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=write("token", "pod"))
    store = amazon.kvstore()
    wait_for(lambda: store["a"] and len(mock.requests) > 1)
    assert mock.requests[0].headers["authorization"] == "pod"


@pytest.mark.parametrize("has_sessions", [True, False])
def test_the_instances_service_is_asked_unless_that_is_off(amazon, mock, setenv, has_sessions):
    roles = "/latest/meta-data/iam/security-credentials/"
    mock.routes[roles] = lambda _: Response(200, b"role\n")
    mock.routes[roles + "role"] = lambda _: json_response(aws_json())
    if has_sessions:
        mock.routes["/latest/api/token"] = lambda _: Response(200, b"session")
    setenv(AWS_EC2_METADATA_SERVICE_ENDPOINT=mock.url, AWS_METADATA_SERVICE_TIMEOUT=10)
    with pytest.raises(errors.PermissionDeniedError):
        amazon.kvstore()["a"]
    assert not mock.requests
    setenv(AWS_EC2_METADATA_DISABLED="false")
    assert amazon.kvstore()["a"] == b"value"
    assert ("x-aws-ec2-metadata-token" in mock.requests[-1].headers) == has_sessions


def test_a_shared_endpoint_is_not_taken_for_a_buckets_host(mock, setenv):
    setenv(AWS_ENDPOINT_URL=mock.url, AWS_ACCESS_KEY_ID=KEY_ID, AWS_SECRET_ACCESS_KEY=SECRET)
    mock.routes["/127/other/a"] = lambda _: Response(200, b"value", {"etag": '"1"'})
    # The host is 127.0.0.1, as a bucket "minio" may be at minio.example.com.
    assert ts.KvStore.open("s3://127/other/").result()["a"] == b"value"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace(" =", ":"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "\r\n\r\n"),
        lambda text: (
            "# a comment\n" + text.replace("aws_access_key_id", "AWS_ACCESS_KEY_ID").rstrip()
        ),
    ],
)
def test_aws_files_are_read_as_people_save_them(amazon, write, save):
    write(".aws/credentials", "").write_bytes(save("[default]\n" + KEYS).encode())
    assert amazon.kvstore()["a"] == b"value"


@pytest.mark.parametrize("code", ["Throttling", "IDPCommunicationError"])
def test_a_passing_refusal_of_the_token_service_is_retried(amazon, mock, setenv, write, code):
    refusal = Response(
        400, f"<ErrorResponse><Error><Code>{code}</Code></Error></ErrorResponse>".encode()
    )
    mock.routes["/"] = lambda it: refusal if len(mock.requests) < 3 else assumed(it)
    setenv(AWS_ENDPOINT_URL_STS=mock.url, AWS_ROLE_ARN="role")
    setenv(AWS_WEB_IDENTITY_TOKEN_FILE=write("token", "identity"))
    assert amazon.kvstore()["a"] == b"value"


def test_a_chosen_profile_comes_before_the_web_identity(amazon, mock, setenv, write):
    write(".aws/credentials", "[mill]\n" + KEYS)
    setenv(AWS_ENDPOINT_URL_STS=mock.url, AWS_ROLE_ARN="role", AWS_PROFILE="mill")
    setenv(AWS_WEB_IDENTITY_TOKEN_FILE=write("token", "identity"))
    assert amazon.kvstore()["a"] == b"value"
    assert not mock.requests


def test_an_expired_sign_on_is_refreshed_and_saved(amazon, mock, setenv, write):
    write(".aws/config", "[default]\nsso_session=s\nsso_account_id=1\nsso_role_name=r\n")
    setenv(AWS_ENDPOINT_URL_SSO=mock.url, AWS_ENDPOINT_URL_SSO_OIDC=mock.url)
    login = {"accessToken": "old", "expiresAt": in_seconds(-9), "refreshToken": "again"}
    client = {"clientId": "c", "clientSecret": "s", "registrationExpiresAt": in_seconds(999)}
    cache = write(f".aws/sso/cache/{hashlib.sha1(b's').hexdigest()}.json", login | client)
    renewed = {"accessToken": "new", "expiresIn": 3600, "refreshToken": "more"}
    role = {"accessKeyId": "id", "secretAccessKey": "secret", "sessionToken": "session"}
    mock.routes["/token"] = lambda _: json_response(renewed)
    mock.routes["/federation/credentials"] = lambda _: json_response({"roleCredentials": role})
    amazon.proxy.inject(faults.answer(200, "value", etag='"1"'))
    assert amazon.kvstore()["a"] == b"value"
    asked = json.loads(mock.requests[0].body)
    assert (asked["grantType"], asked["refreshToken"]) == ("refresh_token", "again")
    assert mock.requests[1].headers["x-amz-sso_bearer_token"] == "new"
    assert json.loads(cache.read_text())["refreshToken"] == "more"


def test_a_quota_project_that_cannot_be_billed_is_left_out(google, mock, write):
    file = {**user_file(mock), "quota_project_id": "another"}
    write(".config/gcloud/application_default_credentials.json", file)
    mock.routes["/token"] = lambda _: grant()
    refusal = {"error": {"code": 403, "message": "The caller lacks serviceusage.services.use"}}
    google.proxy.inject(
        faults.answer(403, json.dumps(refusal)), lambda it: "x-goog-user-project" in it.headers
    )
    assert google.kvstore()["a"] == b"value"
