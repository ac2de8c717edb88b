using System.Runtime.InteropServices;

namespace TfMirror;

/// <summary>Keeps TensorFlow's start-up lines off the screen. Nothing here bears on training.</summary>
internal static class Quiet
{
    private const int StandardError = 2;

    /// <summary>Load TensorFlow inside this. It writes to standard error before it reads its log level.</summary>
    public static T OnCpu<T>(Func<T> load)
    {
        SetNativeVariable("TF_CPP_MIN_LOG_LEVEL", "3");
        SetNativeVariable("CUDA_VISIBLE_DEVICES", "-1");
        if (OperatingSystem.IsWindows())
        {
            return load();
        }

        using var nowhere = File.OpenHandle("/dev/null", FileMode.Open, FileAccess.Write, FileShare.ReadWrite);
        var screen = Dup(StandardError);
        _ = Dup2((int)nowhere.DangerousGetHandle(), StandardError);
        try
        {
            return load();
        }
        finally
        {
            _ = Dup2(screen, StandardError);
            _ = Close(screen);
        }
    }

    /// <summary>.NET keeps its own copy of the environment, which native code does not see.</summary>
    private static void SetNativeVariable(string name, string value) =>
        _ = OperatingSystem.IsWindows() ? PutEnv(name, value) : SetEnv(name, value, overwrite: 1);

    [DllImport("ucrtbase", EntryPoint = "_putenv_s")] private static extern int PutEnv(string name, string value);
    [DllImport("libc", EntryPoint = "setenv")] private static extern int SetEnv(string name, string value, int overwrite);
    [DllImport("libc", EntryPoint = "dup")] private static extern int Dup(int descriptor);
    [DllImport("libc", EntryPoint = "dup2")] private static extern int Dup2(int from, int to);
    [DllImport("libc", EntryPoint = "close")] private static extern int Close(int descriptor);
}
