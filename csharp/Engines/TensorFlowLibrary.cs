using System.Reflection;
using System.Runtime.InteropServices;

namespace TfMirror.Engines;

/// <summary>Finds and loads TensorFlow's native library. A process can hold only one copy of it.</summary>
internal static class TensorFlowLibrary
{
    /// <summary>The name under which both engines import the library.</summary>
    public const string ImportName = "tensorflow";

    private const string Variable = "TFMIRROR_TENSORFLOW_LIB";
    private const string Remedy = $"Set {Variable} to a library that has TensorFlow 2's C API.";

    /// <summary>Where the wheels for Linux, macOS and Windows keep it, inside the package.</summary>
    private static readonly string[] WheelLayouts =
    [
        "libtensorflow_cc.so.2",
        "libtensorflow_cc.2.dylib",
        "python/_pywrap_tensorflow_common.dll",
    ];

    private static string? loadedPath;

    /// <summary>The library that the variable names, or else the one in the checkout's <c>.venv</c>.</summary>
    public static string Find()
    {
        if (Environment.GetEnvironmentVariable(Variable) is { Length: > 0 } named)
        {
            return named;
        }

        var found =
            from start in new[] { AppContext.BaseDirectory, Environment.CurrentDirectory }
            from folder in FolderAndParents(start)
            from packages in SitePackages(Path.Combine(folder, ".venv"))
            from layout in WheelLayouts
            select Path.Combine(packages, "tensorflow", layout);
        return found.FirstOrDefault(File.Exists) ?? throw new SetupException(
            $"no .venv with TensorFlow was found here or above. Run `make setup`, or set {Variable} to the library.");
    }

    /// <summary>Loads the library for <paramref name="importer"/>, which will call <paramref name="symbols"/>.</summary>
    public static void Load(string path, Assembly importer, IEnumerable<string> symbols)
    {
        path = Path.GetFullPath(path);
        if (loadedPath == path)
        {
            return;
        }

        if (loadedPath is not null)
        {
            throw new SetupException($"{path} cannot be loaded beside {loadedPath}: a process holds one TensorFlow.");
        }

        if (!File.Exists(path))
        {
            throw new SetupException($"{path} is not a file. {Remedy}");
        }

        var library = Open(path);

        // Left to the runtime, a missing symbol would fail only when it is first called.
        if (symbols.FirstOrDefault(symbol => !NativeLibrary.TryGetExport(library, symbol, out _)) is { } missing)
        {
            throw new SetupException($"{path} has no function {missing}. {Remedy}");
        }

        NativeLibrary.SetDllImportResolver(importer, (name, _, _) => name == ImportName ? library : 0);
        loadedPath = path;
    }

    private static nint Open(string path)
    {
        try
        {
            return Quiet.OnCpu(() => NativeLibrary.Load(path));
        }
        catch (Exception error) when (error is DllNotFoundException or BadImageFormatException)
        {
            // The runtime's message is several lines of advice, and then the loader's own cause.
            var cause = error.Message.Trim().Split('\n')[^1].Replace($"{path}: ", "").TrimEnd('.');
            throw new SetupException($"{path} cannot be loaded: {cause}. {Remedy}");
        }
    }

    private static IEnumerable<string> FolderAndParents(string start)
    {
        for (var folder = new DirectoryInfo(start); folder is not null; folder = folder.Parent)
        {
            yield return folder.FullName;
        }
    }

    private static IEnumerable<string> SitePackages(string environment)
    {
        var lib = Path.Combine(environment, "lib");
        string[] homes = Directory.Exists(lib) ? [lib, .. Directory.GetDirectories(lib, "python*")] : [];
        return homes.Select(home => Path.Combine(home, "site-packages"));
    }
}
