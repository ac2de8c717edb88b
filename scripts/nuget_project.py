"""A C# library project made for the moment, to fetch packages or to compile against them."""

TENSORFLOW_NET = ("TensorFlow.NET", "0.150.0")
TENSORFLOW_KERAS = ("TensorFlow.Keras", "0.15.0")


def project_with(*packages: tuple[str, str]) -> bytes:
    references = "".join(
        f'<PackageReference Include="{name}" Version="[{version}]" />' for name, version in packages
    )
    return f"""<Project Sdk="Microsoft.NET.Sdk">
  <PropertyGroup>
    <TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework>
  </PropertyGroup>
  <ItemGroup>{references}</ItemGroup>
</Project>
""".encode()
