"""laplace-torch's back ends, as values for the argument `backend`. Here one engine serves them all, so a back end only
chooses the curvature, by the end of its name. laplace-torch's own classes are taken in the same way."""


class GGNInterface:
    """The generalised Gauss-Newton matrix. With backend_kwargs={"stochastic": True}, its Monte Carlo estimate."""


class EFInterface:
    """The empirical Fisher."""


class CurvlinopsHessian:
    """The Hessian itself."""


CurvlinopsGGN = AsdlGGN = BackPackGGN = GGNInterface
CurvlinopsEF = AsdlEF = BackPackEF = EFInterface
AsdlHessian = CurvlinopsHessian
