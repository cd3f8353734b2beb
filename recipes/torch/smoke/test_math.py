from itertools import product as combinations

import pytest
import torch
from reference import assert_close, product, small_integers
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import conv2d, scaled_dot_product_attention


def test_matmul(device, dtype):
    left, right = small_integers(3, 24, 32), small_integers(3, 32, 16)
    a, b = left.to(device, dtype), right.to(device, dtype)
    expected = product(left, right)
    assert_close(a @ b, expected)
    assert_close(a[0] @ b[0], expected[0])
    assert_close(b[1].T @ a[1].T, expected[1].T)
    assert_close(a[2] @ b[2, :, 0], expected[2, :, 0])


def convolved(image, weight):
    size = image.shape[-1] - weight.shape[-1] + 1
    return sum(
        (image[:, None, :, y : y + size, x : x + size] * weight[:, :, y, x, None, None]).sum(2)
        for y, x in combinations(range(weight.shape[-1]), repeat=2)
    )


def test_convolution(device, dtype):
    image, weight = small_integers(2, 4, 10, 10), small_integers(8, 4, 3, 3)
    result = conv2d(image.to(device, dtype), weight.to(device, dtype))
    # A GPU library may choose Winograd or FFT, which round. A wrong sum is off by at least 1.
    assert_close(result, convolved(image, weight), tolerance=0.5)


def test_matmul_backward(device, dtype):
    left, right, upstream = small_integers(8, 16), small_integers(16, 24), small_integers(8, 24)
    a, b = (tensor.to(device, dtype).requires_grad_() for tensor in (left, right))
    (a @ b).relu().backward(upstream.to(device, dtype))
    let_through = upstream * (product(left, right) > 0)
    assert_close(a.grad, product(let_through, right.T))
    assert_close(b.grad, product(left.T, let_through))


def test_convolution_backward(device, dtype):
    inputs = [small_integers(*shape).requires_grad_() for shape in ((1, 4, 6, 6), (4, 4, 3, 3))]
    upstream = small_integers(1, 4, 4, 4)
    expected = torch.autograd.grad(convolved(*inputs), inputs, upstream)
    moved = [tensor.detach().to(device, dtype).requires_grad_() for tensor in inputs]
    results = torch.autograd.grad(conv2d(*moved), moved, upstream.to(device, dtype))
    for result, wanted in zip(results, expected, strict=True):
        assert_close(result, wanted, tolerance=0.5)


def test_lapack(device):
    # No skip: a release without torch.linalg passes only through the skip list, which says why.
    assert torch._C.has_lapack, "this torch was built without LAPACK"
    matrix, solution = small_integers(6, 6) + 20 * torch.eye(6), small_integers(6, 2)
    a = matrix.to(device)
    assert_close(torch.linalg.solve(a, product(matrix, solution).to(device)), solution, 1e-9)
    u, singular, vh = (part.cpu() for part in torch.linalg.svd(a))
    assert_close(product(u * singular, vh), matrix, 1e-9)
    squares = torch.linalg.eigvalsh(product(matrix.T, matrix).to(device))
    assert_close(squares, singular.flip(0) ** 2, 1e-9)


@pytest.mark.parametrize(
    ("device", "kernel"),
    [
        ("cpu", "MATH"),
        *(
            pytest.param("gpu", kernel, marks=pytest.mark.gpu)
            for kernel in ("MATH", "FLASH_ATTENTION", "EFFICIENT_ATTENTION")
        ),
    ],
    indirect=["device"],
)
def test_attention(device, kernel):
    query, key, value = (small_integers(2, 2, 32, 64) / 2 for _ in range(3))
    inputs = [tensor.to(device, torch.float16) for tensor in (query, key, value)]
    cuda = torch.backends.cuda
    parameters = cuda.SDPAParams(*inputs, None, 0.0, True, False)
    if kernel != "MATH" and not getattr(cuda, f"can_use_{kernel.lower()}")(parameters):
        pytest.skip(f"this torch has no {kernel.lower().replace('_', ' ')} for this GPU")
    with sdpa_kernel(getattr(SDPBackend, kernel)):
        result = scaled_dot_product_attention(*inputs, is_causal=True)
    scores = product(query, key.mT) / 8
    future = torch.ones(32, 32).triu(1).bool()
    assert_close(result, product(scores.masked_fill(future, -torch.inf).softmax(-1), value), 0.01)
